"""Tables, as datasets publish them and as spreadsheets save them: CSV, and Excel workbooks."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from EviGroundLib.errors import InputError
from EviGroundLib.language.files import decode_text

Row = dict[str, str]
_NumberedRows = Iterator[tuple[int, list[str]]]

_MAX_HEADER_ROW = 20  # a title may stand above the header
_DELIMITERS = ",;\t|"
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAX_WORKBOOK_BYTES = 500_000_000


def read_sheet(path: Path, required: Sequence[str]) -> dict[int, Row]:
    """Read the non-empty rows below the first header row that has the `required` columns.

    Returns:
        The rows by their number in a spreadsheet. Column names are in lower case, with underscores for spaces.
    """
    try:
        content = path.read_bytes()
        is_workbook = content.startswith(_WORKBOOK_MAGICS)
        tables = _iter_workbook_tables(content) if is_workbook else _iter_csv_tables(decode_text(content))
        for header_cells, rows in tables:
            header = ["_".join(cell.lower().split()) for cell in header_cells]
            if {name.lower() for name in required} <= set(header):
                return _parse_rows(header, rows)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {str(error.strerror).lower()}.") from error
    except InputError as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file, or a quote in it is not closed: {error}.") from error
    raise InputError(f"{path} has no header row with {', '.join(required)}.")


def _iter_csv_tables(text: str) -> Iterator[tuple[list[str], _NumberedRows]]:
    """Yield each line that may be the header, split at each delimiter, with the rows below it."""
    lines = text.split("\n", _MAX_HEADER_ROW)
    for index, line in enumerate(lines[:_MAX_HEADER_ROW]):
        for delimiter in _DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            yield header, _iter_csv_rows(lines[index + 1 :], delimiter, first_number=index + 2)


def _iter_csv_rows(lines: list[str], delimiter: str, first_number: int) -> _NumberedRows:
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=delimiter, skipinitialspace=True, strict=True)
    yield from enumerate(reader, start=first_number)


def _iter_workbook_tables(content: bytes) -> Iterator[tuple[list[str], _NumberedRows]]:
    """Yield each row of each visible worksheet that may be the header, with the rows below it."""
    import python_calamine

    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MAX_WORKBOOK_BYTES:
                    raise InputError(f"it unpacks to more than {_MAX_WORKBOOK_BYTES // 10**6} MB")
        workbook = python_calamine.load_workbook(io.BytesIO(content))
        for sheet in workbook.sheets_metadata:
            if sheet.visible != python_calamine.SheetVisibleEnum.Visible:
                continue
            worksheet = workbook.get_sheet_by_name(sheet.name, load_merged_cells=True)
            rows = [[_format_cell(value) for value in row] for row in worksheet.to_python(skip_empty_area=False)]
            for (first_row, column), (last_row, _) in worksheet.merged_cell_ranges or ():
                for row in rows[first_row + 1 : last_row + 1]:
                    row[column] = rows[first_row][column]  # a merged cell applies to every row that it spans
            for index, header in enumerate(rows[:_MAX_HEADER_ROW]):
                yield header, enumerate(rows[index + 1 :], start=index + 2)
    except (IndexError, NotImplementedError, ValueError, python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"it is not a readable workbook ({error!s:.80})") from error


def _format_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # a workbook stores the patient 17 as 17.0
    if isinstance(value, datetime.date):
        return value.isoformat()
    return re.sub(r"\r\n?", "\n", str(value))


def _parse_rows(header: list[str], rows: _NumberedRows) -> dict[int, Row]:
    for name in filter(None, header):
        if header.count(name) > 1:
            raise InputError(f"it has more than one column called {name}")
    parsed_rows = {}
    for number, cells in rows:
        if not "".join(cells).strip():
            continue
        if "".join(cells[len(header) :]).strip():
            raise InputError(f"row {number} has more cells than the header; put text that has commas in quotes")
        values = {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
        parsed_rows[number] = dict.fromkeys(header, "") | values
    return parsed_rows


def resolve_cell_path(cell: str, directory: Path) -> Path:
    """Resolve a path in a table against the table's `directory`. Windows separators and quotes are accepted."""
    return directory / cell.strip('"').replace("\\", "/")


def resolve_existing_path(cell: str, directory: Path) -> Path:
    """Resolve a path as `resolve_cell_path` does, and raise `InputError` if nothing is there."""
    path = resolve_cell_path(cell, directory)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return path
