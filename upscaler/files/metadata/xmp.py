"""XMP: the XML packet in which editors keep titles, keywords, ratings and much else."""

import re
from collections.abc import Iterator
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from .exif import Dpi

_TIFF, _EXIF = "http://ns.adobe.com/tiff/1.0/", "http://ns.adobe.com/exif/1.0/"
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
# Names that give a place away. Any namespace counts, since each drone and phone has its own.
LOCATION = re.compile(
    r"(?i:gps|latitude|longt?itude|altitude|(?<!\bal)location|coordinates|locality|geotag)"
    r"|(Lat|Lon|Lng|Long|(?<=[a-z])Alt)$"
    r"|(?i:\b(lat|lon|lng|long|geo|place|position|city|county|state|country\w*)$)"
    r"|(?i:province-?state|state-?province)"
)
# Flickr and GeoSetter put coordinates among the keywords.
_GEOTAG = re.compile(r"\s*geo:", re.IGNORECASE)
# These describe parts of the old file that the result does not have: previews, gain maps, depth
# maps and a motion photo's video. Camera Raw's settings would be applied a second time.
_OUTDATED_NAMES = ("Thumbnails", "HasExtendedXMP", "NativeDigest", "MakerNote")
_OUTDATED_NAMESPACES = re.compile(
    r"ns\.adobe\.com/(hdr-gain-map|camera-raw-settings)/|ns\.apple\.com/HDRGainMap/"
    r"|ns\.google\.com/photos/1\.0/(container|camera|depthmap|image)/"
)

# Faces are marked on the picture as it is stored, so their boxes are wrong once it is turned.
_REGIONS = ("Regions", "RegionInfo")
_PANORAMA = re.compile(r"(FullPano|CroppedArea(Image)?)(Width|Left|(?P<down>Height|Top))Pixels")

_MOST_BYTES = 8_000_000  # parsed, a packet takes tens of times its size

_Property = minidom.Element | minidom.Attr


def orientation(packet: bytes) -> int:
    """0 if there is none."""
    document = _parse(packet) if b"Orientation" in packet else None
    for item in _properties(document) if document else ():
        if (item.namespaceURI, item.localName) == (_TIFF, "Orientation"):
            text = _text(item)
            return int(text) if re.fullmatch("[1-8]", text) else 0
    return 0


def for_result(
    packet: bytes,
    source: tuple[int, int],
    result: tuple[int, int],
    dpi: Dpi | None,
    *,
    is_turned: bool,
    keep_location: bool,
) -> bytes:
    """For an upright result of this size. A packet that cannot be parsed is dropped."""
    document = _parse(packet)
    if document is None:
        return b""
    width, height = result
    corrected: dict[tuple[str | None, str | None], object] = {
        (_TIFF, "Orientation"): 1,
        (_TIFF, "ImageWidth"): width,
        (_TIFF, "ImageLength"): height,
        (_EXIF, "PixelXDimension"): width,
        (_EXIF, "PixelYDimension"): height,
        (_TIFF, "XResolution"): dpi and f"{round(dpi[0] * 100)}/100",
        (_TIFF, "YResolution"): dpi and f"{round(dpi[1] * 100)}/100",
        (_TIFF, "ResolutionUnit"): dpi and 2,
    }
    for item in _properties(document):
        name, namespace = item.localName or "", item.namespaceURI or ""
        value = corrected.get((namespace, name), "")
        if (found := _PANORAMA.fullmatch(name)) and re.fullmatch("[0-9]{1,9}", _text(item)):
            axis = int(bool(found["down"]))
            value = str(round(int(_text(item)) * result[axis] / source[axis]))
        elif name in ("w", "h") and _is_within(item, "AppliedToDimensions"):
            value = result[name == "h"]
        outdated = name in _OUTDATED_NAMES or _OUTDATED_NAMESPACES.search(namespace)
        is_wrong = outdated or value is None or (is_turned and name in _REGIONS)
        is_place = LOCATION.search(name) or _GEOTAG.match(_text(item))
        if is_wrong or (is_place and not keep_location):
            _remove(item)
        elif value and isinstance(item, minidom.Attr):
            item.value = str(value)
        elif value:
            item.childNodes[:] = [document.createTextNode(str(value))]
    return _serialize(document)


def shortened(packet: bytes, limit: int) -> bytes:
    """The packet, less as many of its longest properties as it takes to fit."""
    document = _parse(packet) if len(packet) > limit else None
    if document is None:
        return packet if len(packet) <= limit else b""
    root = document.getElementsByTagNameNS(_RDF, "RDF")
    descriptions = root[0].childNodes if root else []
    sizes = {
        item: len((item.value if isinstance(item, minidom.Attr) else item.toxml()).encode())
        for item in _properties(document)
        if _owner(item) in descriptions
    }
    excess = len(packet) - limit
    for item in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if excess > 0:
            _remove(item)
            excess -= sizes[item]
    packet = _serialize(document)
    return packet if len(packet) <= limit else b""


def _parse(packet: bytes) -> minidom.Document | None:
    """The packet inside an element that declares the prefix which careless writers leave out.

    A document type, whose entities could expand without end, is an error in that place.
    """
    if not 0 < len(packet) <= _MOST_BYTES:
        return None
    inner = re.sub(rb"\A(\xef\xbb\xbf)?\s*(<\?xml\s[^>]*>)?", b"", packet.strip(b"\0"))
    try:
        document = minidom.parseString(
            b'<packet xmlns:rdf="%s">%s</packet>' % (_RDF.encode(), inner)
        )
        document.getElementsByTagName("*")  # raises here, and not later, if nested too deeply
    except (ExpatError, ValueError, RecursionError):
        return None
    return document


def _serialize(document: minidom.Document) -> bytes:
    try:
        return "".join(node.toxml() for node in document.childNodes[0].childNodes).strip().encode()
    except RecursionError:
        return b""


def _properties(document: minidom.Document) -> Iterator[_Property]:
    """XMP lets a property be written as an element or as an attribute."""
    for element in document.getElementsByTagName("*"):
        yield from (item for item in list(element.attributes.values()) if item.prefix != "xmlns")
        yield element


def _text(item: _Property) -> str:
    return "".join(child.nodeValue or "" for child in item.childNodes).strip()


def _is_within(item: _Property, name: str) -> bool:
    """A structure's fields may stand in an element of their own inside it."""
    owner = _owner(item)
    return any(getattr(it, "localName", "") == name for it in (owner, owner.parentNode))


def _owner(item: _Property) -> Any:
    return item.ownerElement if isinstance(item, minidom.Attr) else item.parentNode


def _remove(item: _Property) -> None:
    if isinstance(item, minidom.Attr):
        if item.ownerElement is not None:
            item.ownerElement.removeAttributeNode(item)
    elif item.parentNode is not None:
        item.parentNode.removeChild(item)
