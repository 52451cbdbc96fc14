"""The zip file of a Word document: finds and parses its parts, and writes it again."""

import copy
import io
import posixpath
import urllib.parse
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from lxml import etree

from zoo._core.errors import ZooError

Element: TypeAlias = etree._Element

MAX_UNPACKED_BYTES = 500_000_000
MAX_XML_BYTES = 100_000_000  # in all the parts that are parsed, which takes ten times the memory
MAX_PARTS = 20_000
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # starts both a .doc and a .docx that has a password
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError)


class Package:
    """Its `parts` are the bytes of each member of the zip, by name."""

    def __init__(self, content: bytes, name: str) -> None:
        self._name = name
        self._parsed: set[str] = set()
        self._parsed_bytes = 0
        if content.startswith(_COMPOUND_FILE):
            if "EncryptedPackage".encode("utf-16-le") in content:
                raise self._encrypted()
            raise ZooError(f"{name}: is an old .doc file; open it in Word and save it as .docx")
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                self._members = archive.infolist()
                self._comment = archive.comment
                self._check_members()
                self.parts = {x.filename: _unpacked(archive, x) for x in self._members}
        except ZooError:
            raise
        except _ZIP_ERRORS as error:
            raise self.damaged(str(error)) from None
        self._by_lower_name = {part.lower(): part for part in self.parts}

    def related(self, part: str) -> Iterator[tuple[str, str]]:
        """Yields the kind, such as "header", and the name of each part that `part` refers to.
        The package itself is the part with the empty name."""
        folder, base = posixpath.split(part)
        listing = self._by_lower_name.get(posixpath.join(folder, "_rels", f"{base}.rels").lower())
        for relationship in self.xml(listing).iter("{*}Relationship") if listing else ():
            if relationship.get("TargetMode") != "External":
                target = urllib.parse.unquote(relationship.get("Target", ""))
                path = posixpath.normpath(posixpath.join("/", folder, target)).lstrip("/")
                kind = relationship.get("Type", "").rpartition("/")[2]
                yield kind, self._by_lower_name.get(path.lower(), path)

    def xml(self, part: str) -> Element:
        """Parses a part. Each call gives a new tree."""
        if part not in self.parts:
            raise self.damaged(f"{part} is missing")
        if part not in self._parsed:
            self._parsed.add(part)
            self._parsed_bytes += len(self.parts[part])
        if self._parsed_bytes > MAX_XML_BYTES:
            raise ZooError(f"{self._name}: has over {MAX_XML_BYTES // 10**6} MB of XML; split it")
        parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True)
        try:
            root = etree.fromstring(self.parts[part], parser)
        except etree.XMLSyntaxError as error:
            raise self.damaged(f"{part}: {error.msg}") from None
        if root.getroottree().docinfo.doctype:
            raise self.damaged(f"{part} has a DTD, which Word does not allow")
        return root

    def written(self, changed: Mapping[str, Element]) -> bytes:
        """The zip file with these parts changed, and all its members in their old order."""
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as archive:
            archive.comment = self._comment
            for member in self._members:
                data = self.parts[member.filename]
                if member.filename in changed:
                    tree = changed[member.filename].getroottree()
                    data = etree.tostring(tree, encoding="UTF-8", standalone=True)
                archive.writestr(copy.copy(member), data)
        return output.getvalue()

    def damaged(self, reason: str) -> ZooError:
        reason = " ".join(reason.split())
        return ZooError(
            f"{self._name}: is damaged or is no Word document ({reason}); "
            "open it in Word and save it as .docx"
        )

    def _encrypted(self) -> ZooError:
        return ZooError(f"{self._name}: is encrypted; save a copy that has no password")

    def _check_members(self) -> None:
        members = self._members
        if len(members) > MAX_PARTS or sum(x.file_size for x in members) > MAX_UNPACKED_BYTES:
            raise ZooError(
                f"{self._name}: unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB or "
                f"{MAX_PARTS:,} parts; split the document"
            )
        if any(member.flag_bits & 1 for member in members):
            raise self._encrypted()
        if any(x.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for x in members):
            raise self.damaged("it is packed by a method that Word does not read")
        if len({member.filename for member in members}) < len(members):
            raise self.damaged("two parts have one name")


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size + 1)  # A read with no size would unpack past that.
