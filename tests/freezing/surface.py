"""What a program can be written against: the commands, the settings and the client."""

import inspect
import typing

from typer.main import get_command

from psitrial import client
from psitrial.cli.main import cli
from psitrial.service.settings import Settings


def surface():
    return {"commands": _commands(), "settings": _settings(), "client": _client()}


def _commands():
    return {
        name: {
            "arguments": [_parameter(p) for p in command.params if p.param_type_name == "argument"],
            "flags": {
                flag: _parameter(p)
                for p in command.params
                if p.param_type_name == "option"
                for flag in (*p.opts, *p.secondary_opts)
            },
        }
        for name, command in get_command(cli).commands.items()
    }


def _parameter(parameter):
    return {
        "required": parameter.required,
        "is_switch": getattr(parameter, "is_flag", False),
        "many": parameter.multiple or parameter.nargs == -1,
        "variable": parameter.envvar,
    }


def _settings():
    prefix = Settings.model_config["env_prefix"]
    return {f"{prefix}{name.upper()}": field.is_required() for name, field in Settings.model_fields.items()}


def _client():
    """By name: a function's parameters, a reply's fields, an error's bases, or nothing more."""
    found = {}
    for name, thing in vars(client).items():
        if name.startswith("_") or not (
            name.isupper() or getattr(thing, "__module__", "").startswith("psitrial.")
        ):
            continue
        found[name] = {}
        if typing.is_typeddict(thing):
            found[name]["fields"] = list(thing.__annotations__)
        elif inspect.isclass(thing):
            found[name]["bases"] = [base.__name__ for base in thing.__mro__[1:]]
            for method, function in inspect.getmembers(thing, inspect.isfunction):
                if method in ("__init__", "__enter__", "__exit__") or not method.startswith("_"):
                    found[f"{name}.{method}"] = {"parameters": _signature(function)}
        elif inspect.isfunction(thing):
            found[name]["parameters"] = _signature(thing)
    return found


def _signature(function):
    return {
        name: {
            "position": None if parameter.kind is parameter.KEYWORD_ONLY else position,
            "required": parameter.default is parameter.empty,
        }
        for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items())
    }
