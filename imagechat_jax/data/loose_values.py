"""Values as other tools write them: keys in any case, and a list inside one cell."""

import ast
import re
from typing import Any

from imagechat_jax.data.problems import RecordError

_ITEM = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|-?\d+(?:\.\d+)?(?![\d.])""")
_LITERAL = re.compile(rf"[\[({{]\s*(?:(?:{_ITEM.pattern})[,\s]*)*[\])}}]")


def with_plain_keys(record: Any) -> Any:
    """Returns an object with its keys in lower case. A key that already is wins a clash."""
    if not isinstance(record, dict):
        return record
    return {key.strip().lower(): value for key, value in record.items()} | {
        key: value for key, value in record.items() if key == key.strip().lower()
    }


def cell_items(cell: str, separator: str = "") -> list[str]:
    """Returns the texts in a cell: a list as Python, NumPy or JSON writes it, or joined texts."""
    cell = cell.strip()
    # Without a separator the cell is prose, in which "(1)" or "[1]" is no list.
    if not (_LITERAL.fullmatch(cell) and (separator or re.match(r"\[\s*['\"\]]", cell))):
        return cell.split(separator) if separator else [cell]
    try:
        # Item by item, since NumPy leaves out the commas and Python would join the texts.
        items = [ast.literal_eval(x) if x[0] in "'\"" else x for x in _ITEM.findall(cell)]
        # JSON writes an emoji as two surrogates.
        return [item.encode("utf-16", "surrogatepass").decode("utf-16") for item in items]
    except (SyntaxError, ValueError):
        raise RecordError(f"The list {cell[:60]!r} has a broken escape. Mend it.") from None
