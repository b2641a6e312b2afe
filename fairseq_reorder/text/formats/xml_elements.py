"""Streams the elements of an XML file, without loading a DTD or expanding entities."""

from collections.abc import Container, Iterator
from typing import Any

from lxml import etree
from xopen import xopen

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.reader import StrPath

Element = Any  # lxml has no type annotations.

# Annotations, and the elements whose content is the original document's markup.
_TRANSPARENT_ELEMENTS = frozenset({"mrk", "sm", "em", "hi", "sub"})
_NATIVE_CODE_ELEMENTS = frozenset({"bpt", "ept", "ph", "it", "ut"})


def iterate_elements(path: StrPath, names: Container[str]) -> Iterator[Element]:
    """Yield each element whose local name is in `names`, and then free it.

    The attributes of its ancestors are available. Raises `InputError` for malformed XML.
    """
    try:
        with xopen(path, "rb", threads=0) as file:
            for _, element in etree.iterparse(
                file, resolve_entities=False, load_dtd=False, no_network=True
            ):
                if get_local_name(element) in names:
                    yield element
                    element.clear()
                    for node in (element, *element.iterancestors()):
                        while node.getparent() is not None and node.getprevious() is not None:
                            del node.getparent()[0]
    except MemoryError:
        raise
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}: invalid XML: {' '.join(error.msg.split())[:200]}") from None
    except Exception as error:  # Each decompressor has a different exception type.
        raise InputError(f"cannot read {path}: {error}") from None


def get_local_name(element: Element) -> str:
    """Return the tag without its namespace, or an empty string for a comment or an entity."""
    tag = element.tag
    return tag.rpartition("}")[2] if isinstance(tag, str) else ""


def extract_text(path: StrPath, element: Element) -> str:
    """Return the content of `element`, or an empty string for None. Inline tags become text.

    Raises `InputError` for a reference to an entity that XML does not predefine.
    """
    if element is None:
        return ""
    parts = [element.text or ""]
    for child in element:
        if child.tag is etree.Entity:
            raise InputError(
                f"{path}, line {element.sourceline}: the entity {child.text} is not expanded; "
                "replace it with its text"
            )
        if name := get_local_name(child):
            content = extract_text(path, child)
            identifier = child.get("id") or child.get("x")
            start_tag = f'{name} id="{identifier}"' if identifier else name
            if name in _TRANSPARENT_ELEMENTS or (content and name in _NATIVE_CODE_ELEMENTS):
                parts.append(content)
            else:
                parts.append(f"<{start_tag}>{content}</{name}>" if content else f"<{start_tag}/>")
        parts.append(child.tail or "")
    return "".join(parts)
