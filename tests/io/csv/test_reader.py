import gzip
import io
import os
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from rarefit.data.schema.inference import infer_schema
from rarefit.errors import DataError, UsageError
from rarefit.io import memory
from rarefit.io.options import ReadOptions
from rarefit.io.reader import read_table, stream_table

NAMES = ("size", "town", "class")
ROWS = [[str(7 * i % 23 + 0.5), "abc"[i % 3], "no" if i % 4 else "yes"] for i in range(12)]
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CLEAN_CSV = "size,town,class\n" + BODY

VARIANTS = {
    "semicolons": CLEAN_CSV.replace(",", ";"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "aligned with spaces": " " + CLEAN_CSV.replace(",", "   ").replace("\n", " \n  "),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "cr crlf": CLEAN_CSV.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN_CSV.replace("yes\n", "yes\r\n"),
    "no final line end": CLEAN_CSV.rstrip(),
    "dos end of file": CLEAN_CSV + "\x1a",
    "bom": "\ufeff" + CLEAN_CSV,
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "all quoted": '"' + CLEAN_CSV.replace(",", '","').replace("\n", '"\n"')[:-1],
    "padded quotes": CLEAN_CSV.replace(",a,", ', "a",'),
    "sep line": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "title": "Claims\n\n" + CLEAN_CSV,
    "title with a comma": "Claims, first quarter\n" + CLEAN_CSV,
    "title with two commas": "Claims, first quarter, all towns\nExported today\n\n" + CLEAN_CSV,
    "padded titles": "Claims,,\nExported:,2024-01-05,\n,,\n" + CLEAN_CSV,
    "comments": "# made by a, b, c and d\n# on Monday\n" + CLEAN_CSV,
    "empty lines": CLEAN_CSV.replace("yes\n", "yes\n\n  \n"),
    "delimiters only": CLEAN_CSV.replace("yes\n", 'yes\n,,\n"","",""\n') + ",,,,\n,\n",
    "trailing delimiter": CLEAN_CSV.replace("\n", ",\n"),
    "trailing delimiter in rows": "size,town,class\n" + BODY.replace("\n", ",\n"),
    "trailing delimiter in header": "size,town,class,\n" + BODY,
    "empty columns": CLEAN_CSV.replace("\n", ",,,\n"),
    "units": "size,town,class\n(kg),,\n" + BODY,
    "unbracketed units": "size,town,class\nkg,,\n" + BODY,
    "two-row header": "Inputs,,Outcome\n" + CLEAN_CSV,
    "repeated group names": "Inputs,Inputs,Outcome\n" + CLEAN_CSV,
    "repeated header": CLEAN_CSV.replace(BODY[:10], BODY[:10] + "size,town,class\n", 1),
    "labeled total": CLEAN_CSV + "Total,,12\n",
    "two footer rows": CLEAN_CSV + ",,\nTotal:,,\nAverage,,\n",
    "footnotes": CLEAN_CSV + ",,\nSource: CRM,,\n* estimated,,\n",
    "total above a note": CLEAN_CSV + "Total,,3\nAll sizes are in metres,,\n",
    "psql": CLEAN_CSV.replace(",", "|") + "(12 rows)\n",
    "psql aligned": " size | town | class\n------+------+------\n" + BODY.replace(",", "|"),
    "sqlcmd": "size,town,class\n----,----,-----\n" + BODY + "\n(12 rows affected)\n",
    "sqlplus": "\n" + CLEAN_CSV + "\n12 rows selected.\n",
    "unlabeled total": CLEAN_CSV + f"{sum(float(row[0]) for row in ROWS)},,\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_equals_clean_table(read_content, get_rows, variant):
    table = read_content(VARIANTS[variant])
    assert (table.names, get_rows(table)) == (NAMES, ROWS)


def test_skipped_lines_are_logged(read_content, info_log):
    read_content("Claims\n\nsize,town,class,\n(kg),,\n" + BODY + "\n,,\nTotal,,\n")
    fragments = "2 lines above", "line 4: skipped", "delimiter", "2 empty rows", "19: skipped"
    for fragment in fragments:
        assert fragment in info_log.text


def test_single_nul_byte_is_not_utf16(read_content, get_rows):
    assert get_rows(read_content("a,b\n1,x\0\n")) == [["1", "x\0"]]


def test_category_named_total_is_kept(read_content):
    assert len(read_content("loss,x,class\n" + "total,1,a\npartial,2,b\n" * 3 + "total,3,a\n")) == 7


@pytest.mark.parametrize("last_row", ["Average,3,0", "Total,3,no"])
def test_row_with_class_label_is_not_a_footer(read_content, last_row):
    assert len(read_content(f"grade,x,class\nGood,1,0\nPoor,2,1\n{last_row}\n")) == 3


@pytest.mark.parametrize(
    ("text", "has_header"),
    [
        (BODY, False),
        ("1.5,2.5,fraud\n" + "3.5,4.5,ok\n" * 5, False),
        ("?,?,a\n" + "3.5,4.5,a\n" * 5, False),
        (",,,1\n" + "3.5,4.5,2,0\n" * 5, False),
        ("red,disc,a\nblue,cone,b\nred,cone,a\nblue,disc,a\n", False),
        ("colour,shape,kind\nblue,cone,b\nred,cone,a\nblue,disc,a\n", True),
        ("colour,shape,fraud\n" + "red,cone,fraud\nblue,disc,ok\n" * 3, True),
        ("k1,Ann,a\nk2,Bob,a\nk3,Cy,b\nk4,Di,a\n", False),
        ("oops,2.5,a\n" + "3.5,4.5,a\n" * 5, False),
        ("0,1,2,3\n5,6,7,0\n8,9,1,1\n", True),
        ("town,2023,2024,2025,kind\na,5,6,7,x\nb,8,9,1,y\n", True),
        ("1,2,class\n5,6,a\n8,9,b\n", True),
    ],
)
def test_header_detection(read_content, text, has_header):
    table = read_content(text)
    assert table.dialect.header is has_header
    assert len(table) == text.count("\n") - has_header


def test_options_override_detection(read_content, get_rows):
    assert read_content(BODY, header=True).names == tuple(ROWS[0])
    assert get_rows(read_content(CLEAN_CSV, header=False))[0] == list(NAMES)
    assert get_rows(read_content('a,b,c\n"\n' + CLEAN_CSV, skip_rows=2)) == ROWS
    assert get_rows(read_content(CLEAN_CSV.replace(",", " "), delimiter="space")) == ROWS


def test_decimal_comma_is_not_detected_as_delimiter(read_content, get_rows):
    assert get_rows(read_content("1,5;2,5;a\n3,5;4,5;b\n"))[0] == ["1,5", "2,5", "a"]


def test_header_without_row_name_column_is_aligned(read_content):
    assert read_content('"x","y"\n"1",5,0\n"2",6,1\n"3",7,0\n').names == ("column_1", "x", "y")


def test_quoted_r_row_names_may_be_arbitrary(read_content, get_rows):
    table = read_content('"x","y"\n"17",5,0\n"Fiat 128",6,1\n"4",7,0\n')
    assert (table.names, get_rows(table)[1]) == (("column_1", "x", "y"), ["Fiat 128", "6", "1"])


def test_last_row_with_only_a_name_is_kept(read_content):
    assert len(read_content("name,x,class\nAnn Lee,1,a\nBo Yin,2,b\nCy van Dam,,\n")) == 3


def test_last_row_with_only_prose_is_kept_in_text_column(read_content):
    text = "review,x,class\nit came far too late,1,a\nok,2,b\nit was all wrong,,\n"
    assert len(read_content(text)) == 3


def test_side_notes_are_neither_target_nor_feature(read_content, write_file):
    text = (
        CLEAN_CSV.replace("\n", ",,\n").replace("yes,,", "yes,,check", 3).replace("check", "ok", 1)
    )
    schema = infer_schema(read_content(text))
    assert (schema.target, schema.get_names_by_role("feature")) == ("class", ("size", "town"))
    new_path = write_file(text.replace("yes,,ok", "yes,,"))
    assert sum(map(len, stream_table(new_path, ReadOptions(), schema))) == 12


def test_quotes_and_line_numbers(read_content, get_rows):
    table = read_content('a,b\n1,"two\r\nlines, ""quoted"""\n\n2,5" disk\n3,"x"\n')
    assert [row[1] for row in get_rows(table)] == ['two\r\nlines, "quoted"', '5" disk', "x"]
    assert table.lines.tolist() == [2, 5, 6]
    assert table.take([2, 1]).get_origin().records.to_pylist() == ['3,"x"\n', '2,5" disk\n']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN_CSV + "1,a\n", "line 14: 2 fields, but the header has 3"),
        (CLEAN_CSV + "1,a,no,9\n" + BODY, "line 14: 4 fields, but the header has 3"),
        ("size,town\n" + BODY, "line 2: 3 fields, but the header has 2"),
        ("size,town,class,more\n" + BODY, "line 2: 3 fields, but the header has 4"),
        (CLEAN_CSV + '1,a,"no\n' + BODY, "line 14: a quote opens"),
        (CLEAN_CSV + '1,"a,no\n2,"b",no\n', "line 14: a quote opens"),
        ("a,b,a\n1,2,3\n", 'line 1: columns 1 and 3 are both named "a"'),
        (CLEAN_CSV.encode() + b"1,caf\xe9,no\n", "line 14: this is not UTF-8"),
        (CLEAN_CSV.encode("utf-16"), "--encoding"),
        (CLEAN_CSV.encode("utf-16-le"), "--encoding"),
        ("", "is empty"),
        ("\n \n", "is empty"),
        (gzip.compress(CLEAN_CSV.encode())[:-12], "corrupt or truncated"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "is a spreadsheet"),
        (pickle.dumps(read_table), "is a rarefit model"),
        ('[{"a": 1}]', "is JSON"),
        (",".join(f"x{i}" for i in range(20_001)) + "\n", "at most 20,000"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_invalid_file_raises_with_cause(read_content, content, message):
    with pytest.raises(DataError, match=message):
        read_content(content)


def test_non_table_input_is_identified(read_content, tmp_path):
    workbook = io.BytesIO()
    with zipfile.ZipFile(workbook, "w") as archive:
        archive.writestr("content.xml", "")
    with pytest.raises(DataError, match="is an OpenDocument spreadsheet"):
        read_content(workbook.getvalue())
    with pytest.raises(DataError, match="is a directory"):
        read_table(tmp_path)
    with pytest.raises(DataError, match="no file named"):
        read_table(tmp_path / "absent.csv")


def test_oversized_record_raises(read_content):
    with pytest.raises(DataError, match="line 302: a record of more than 16 MB"):
        read_content("a,b\n" + "1,x\n" * 300 + '2,"' + "x\n" * (9 << 20))


def test_table_exceeding_memory_raises(read_content, monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 100)
    with pytest.raises(DataError, match="GB of memory"):
        read_content(CLEAN_CSV)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_option_decodes_input(read_content, get_rows, encoding):
    table = read_content("a,b\n1,café €\n".encode(encoding), encoding=encoding)
    assert get_rows(table) == [["1", "café €"]]


@pytest.mark.parametrize(
    "options", [{"delimiter": "::"}, {"decimal": "x"}, {"encoding": "base64"}, {"date_order": "y"}]
)
def test_invalid_options_raise_usage_error(options):
    with pytest.raises(UsageError):
        ReadOptions(**options)


def test_header_without_rows_yields_one_empty_block(write_file):
    (block,) = stream_table(write_file("size,town,class\n"))
    assert (block.names, len(block)) == (NAMES, 0)


@pytest.mark.parametrize(
    "header",
    [
        "size,town,class\n",
        "",
        "@relation r\n@attribute size real\n@attribute town string\n@attribute class {no}\n@data\n",
    ],
)
def test_slow_pipe_yields_rows_as_they_arrive(read_content, get_rows, tmp_path, header):
    schema = infer_schema(read_content(CLEAN_CSV))
    os.mkfifo(pipe := tmp_path / "pipe")
    blocks = stream_table(pipe, ReadOptions(), schema)
    with ThreadPoolExecutor(1) as pool:
        first_block = pool.submit(next, blocks)
        with pipe.open("w", buffering=1) as writer:
            writer.write(header + "1.5,a,no\n")
            assert get_rows(first_block.result(timeout=10)) == [["1.5", "a", "no"]]
            writer.write("2.5,b,no\n3.")
            assert get_rows(pool.submit(next, blocks).result(timeout=10)) == [["2.5", "b", "no"]]
            writer.write("5,c,no")
    assert [get_rows(block) for block in blocks] == [[["3.5", "c", "no"]]]
