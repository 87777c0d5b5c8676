"""What an ODM file's metadata says of its items: names, units, codes, and where each belongs."""

from collections import defaultdict

from psitrial.intake.formats.markup import Walker
from psitrial.intake.formats.redcap import missing_codes

# Clinical data has the same elements in 1.2, and others in 2.0.
NAMESPACES = ("http://www.cdisc.org/ns/odm/v1.3", "http://www.cdisc.org/ns/odm/v1.2", "")
REDCAP = "https://projectredcap.org"
# Each kind of reference, with the attribute that names its target.
REFERENCES = {"FormRef": "FormOID", "ItemGroupRef": "ItemGroupOID", "ItemRef": "ItemOID"}
DEFINITIONS = ("StudyEventDef", "FormDef", "ItemGroupDef", "ItemDef", "CodeList", "MeasurementUnit")


class Metadata(Walker):
    def __init__(self) -> None:
        super().__init__()
        self.item_names: dict[str, str] = {}
        self.item_types: dict[str, str] = {}
        # For each kind of reference and each target, the definitions that refer to it.
        self.parents: dict[str, defaultdict[str, set[str]]] = {kind: defaultdict(set) for kind in REFERENCES}
        # Each study that is defined, and the study whose metadata it includes, as a site does.
        self.includes: dict[str, str] = {}
        # REDCap's: None unless the file says what repeats. A form of "" is the whole event.
        self.repeating: set[tuple[str, str]] | None = None
        self.missing_codes: list[str] = []
        self.record_id_field = ""
        self._units: defaultdict[str, dict[str, set[str]]] = defaultdict(dict)
        self._unit_names: dict[str, str] = {}
        self._symbols: dict[str, str] = {}
        self._code_lists: dict[str, str] = {}
        self._decodes: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._study = self._kind = self._oid = self._code = ""

    def start(self, namespace: str, name: str, attributes: dict[str, str]) -> None:
        if namespace == REDCAP:
            self._start_redcap(name, attributes)
        elif namespace not in NAMESPACES:
            return
        elif name in DEFINITIONS:
            self._kind, self._oid = name, attributes.get("OID", "")
            if name == "ItemDef":
                self.item_names[self._oid] = attributes.get("Name", "")
                self.item_types[self._oid] = attributes.get("DataType", "")
            elif name == "MeasurementUnit":
                self._unit_names[self._oid] = attributes.get("Name", "")
        elif name in REFERENCES:
            self.parents[name][attributes.get(REFERENCES[name], "")].add(self._oid)
        elif name == "MeasurementUnitRef" and self._kind == "ItemDef":
            self._units[self._oid].setdefault(self._study, set()).add(
                attributes.get("MeasurementUnitOID", "")
            )
        elif name == "RangeCheck":
            # The units from here on are the check's, not the item's.
            self._kind = name
        elif name == "CodeListRef":
            self._code_lists[self._oid] = attributes.get("CodeListOID", "")
        elif name == "CodeListItem":
            self._code = attributes.get("CodedValue", "")
        elif name == "TranslatedText":
            self.listen()
        elif name == "Study":
            self._study = attributes.get("OID", "")
            self.includes[self._study] = self._study
        elif name == "Include":
            self.includes[self._study] = attributes.get("StudyOID", "")
        elif name == "MetaDataVersion":
            self.record_id_field = attributes.get(f"{REDCAP} RecordIdField", "")

    def _start_redcap(self, name: str, attributes: dict[str, str]) -> None:
        if name == "MissingDataCodes":
            self.listen()
        elif name in ("RepeatingInstrument", "RepeatingEvent"):
            event, form = (
                attributes.get(f"{REDCAP} {key}", "") for key in ("UniqueEventName", "RepeatInstrument")
            )
            self.repeating = self.repeating or set()
            self.repeating.add((event, form))

    def end(self, namespace: str, name: str) -> None:
        if name == "MissingDataCodes" and namespace == REDCAP:
            self.missing_codes = missing_codes(self.heard())
        elif name == "TranslatedText":
            text = self.heard().strip()
            if self._kind == "MeasurementUnit":
                self._symbols.setdefault(self._oid, text)
            elif self._kind == "CodeList":
                self._decodes[self._oid].setdefault(self._code, text)

    def unit(self, oid: str | None, item: str, study: str) -> str:
        """A value with no unit of its own has its item's, if that is just one."""
        if oid is None:
            by_study = self._units.get(item, {})
            units = by_study.get(study) or by_study.get(self.includes.get(study, "")) or by_study.get("")
            if not units or len(units) > 1:
                return ""
            (oid,) = units
        return self._symbols.get(oid) or self._unit_names.get(oid) or oid

    def decodes(self, item: str) -> dict[str, str]:
        return self._decodes.get(self._code_lists.get(item, ""), {})

    def homes(self, item: str) -> tuple[set[str], set[str], set[str]]:
        """The events, forms and item groups that have the item."""
        groups = self.parents["ItemRef"][item]
        forms = {form for group in groups for form in self.parents["ItemGroupRef"][group]}
        return {event for form in forms for event in self.parents["FormRef"][form]}, forms, groups
