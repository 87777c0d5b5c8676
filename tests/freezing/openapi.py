"""What in a newer OpenAPI document would break a program that was written against an older one."""

_LOOSER = {"minimum": min, "exclusiveMinimum": min, "minLength": min, "minItems": min, "minProperties": min}
_LOOSER |= {"maximum": max, "exclusiveMaximum": max, "maxLength": max, "maxItems": max, "maxProperties": max}


def breaks(old, new):
    compare = _Comparison(old["components"]["schemas"], new["components"]["schemas"])
    for path, operations in old["paths"].items():
        for method, operation in operations.items():
            place, today = f"{method.upper()} {path}", new["paths"].get(path, {}).get(method)
            yield from compare.operations(operation, today, place) if today else [f"{place} is gone"]


class _Comparison:
    def __init__(self, old_schemas, new_schemas):
        self._old, self._new = old_schemas, new_schemas

    def operations(self, old, new, place):
        if old["operationId"] != new["operationId"]:
            yield f"{place} has another operationId"
        roles = set(old.get("x-roles", ()))
        if place == "GET /metrics":
            # The metrics token's role had the name that a trial's monitor has now.
            roles = {"metrics" if role == "monitor" else role for role in roles}
        if "x-roles" in new and not ("x-roles" in old and roles <= set(new["x-roles"])):
            yield f"{place} is open to fewer roles"
        yield from self.schemas(_parameters(old), _parameters(new), f"{place} parameters", sent=True)
        before, now = old.get("requestBody", {}), new.get("requestBody", {})
        if now.get("required") and not before.get("required"):
            yield f"{place} needs a body"
        yield from self._contents(before, now, f"{place} body", sent=True)
        for status, reply in old["responses"].items():
            yield from self._contents(
                reply, new["responses"].get(status, {}), f"{place} {status}", sent=False
            )

    def _contents(self, old, new, place, sent):
        for media_type, content in old.get("content", {}).items():
            if media_type in new.get("content", {}):
                yield from self.schemas(content["schema"], new["content"][media_type]["schema"], place, sent)
            else:
                yield f"{place} is no longer {media_type}"

    def schemas(self, old, new, place, sent):
        """Each form that a value could take must still be one that it can."""
        for form in _forms(old, self._old):
            alike = [
                other for other in _forms(new, self._new) if other.get("type") in _wider(form.get("type"))
            ]
            tried = [list(self._same_type(form, other, place, sent)) for other in alike]
            yield from min(tried, key=len, default=[f"{place} can no longer be {form.get('type')}"])

    def _same_type(self, old, new, place, sent):
        before, now = _choices(old), _choices(new)
        if now and ((before and not before <= now) or (sent and not before)):
            yield f"{place} has lost values"
        for key, looser in _LOOSER.items():
            if sent and key in new and (key not in old or looser(old[key], new[key]) != new[key]):
                yield f"{place} has a stricter {key}"
        before, now = set(old.get("required", [])), set(new.get("required", []))
        for name in now - before if sent else before - now:
            yield f"{place}.{name} {'is now required' if sent else 'may now be absent'}"
        for name, field in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self.schemas(field, new["properties"][name], f"{place}.{name}", sent)
            else:
                yield f"{place}.{name} is gone"
        for key in ("items", "additionalProperties"):
            if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
                yield from self.schemas(old[key], new[key], f"{place}[]", sent)


def _parameters(operation):
    named = {f"{p['in']}:{p['name']}": p for p in operation["parameters"]}
    return {
        "properties": {name: parameter["schema"] for name, parameter in named.items()},
        "required": [name for name, parameter in named.items() if parameter.get("required")],
    }


def _forms(schema, named):
    if "$ref" in schema:
        return _forms(named[schema["$ref"].rpartition("/")[2]], named)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return [form for option in options for form in _forms(option, named)]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    return [schema]


def _wider(kind):
    return {kind, None, "number" if kind == "integer" else kind}


def _choices(schema):
    return {schema["const"]} if "const" in schema else set(schema.get("enum", []))
