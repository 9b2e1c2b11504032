"""Files as people save them, files past a limit, and a disk that is full."""

import io
import json
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.xml.constants import SHEET_MAIN_NS
from PIL import Image

WRITTEN = [
    "left eye . faint echoes , mobile .",
    "right eye . a thin , mobile membrane .",
    "clear .",
]
TRUE = ["left eye . dense echoes , mobile .", 'right eye . a thin , "free" membrane .', "clear ."]


@pytest.fixture(scope="module")
def site(tmp_path_factory, site_at):
    site = site_at(tmp_path_factory.mktemp("input"))
    Image.new("L", (8, 8)).save(site.folder / "a.png")
    return site


def refusal(site, *arguments, **options):
    done = site.run(*arguments, **options)
    assert done.returncode == 2, done.stderr[-2000:]
    [message] = done.stderr.splitlines()
    assert len(message) < 1000
    return message


def coco(reports):
    return [{"image_id": n, "caption": report} for n, report in enumerate(reports)]


SAVERS = {
    "r2gen.csv": lambda reports: pd.Series(reports).to_csv(index=False, header=False),
    "indexed.csv": lambda reports: pd.Series(reports).to_csv(lineterminator="\r\n"),
    "headed.tsv": lambda reports: pd.DataFrame({"id": "a", "Report": reports}).to_csv(sep="\t"),
    "titled.csv": lambda reports: (
        f"Drafts;\n{pd.DataFrame({'id': 'a', 'report': reports}).to_csv(sep=';', index=False)};\n"
    ),
    "list.json": lambda reports: json.dumps(coco(reports)[:: 1 if reports is TRUE else -1]),
    "whole.json": lambda reports: json.dumps({"images": [], "annotations": coco(reports)}),
    "by-id.json": lambda reports: json.dumps({n: [text] for n, text in enumerate(reports)}),
}


def scores(site, name, save):
    for prefix, reports in (("res-", WRITTEN), ("gts-", TRUE)):
        (site.folder / f"{prefix}{name}").write_text(save(reports), encoding="utf-8-sig")
    result = site.json("score", f"res-{name}", f"gts-{name}", "--no-meteor")
    return [result[key] for key in ("records", "bleu4", "rouge_l", "cider")]


@pytest.mark.parametrize("name", SAVERS)
def test_score_reads_csv_and_json_as_it_reads_lines(site, name):
    assert scores(site, name, SAVERS[name]) == pytest.approx(scores(site, "a.txt", "\n".join))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", json.dumps(coco(TRUE), indent=1), "holds JSON"),
        ("a.txt", SAVERS["r2gen.csv"](TRUE), "Name it .csv"),
        ("a.json", json.dumps([{"id": 1, "text": "a"}]), "is not COCO's JSON"),
        ("a.jsonl", json.dumps(coco(TRUE)[0]), "Cannot score"),
        ("a.csv", "1,clear\n2,hazy", "no single column"),
    ],
)
def test_score_refuses_the_rest(site, name, content, message):
    (site.folder / name).write_text(content)
    assert message in refusal(site, "score", name, name, "--no-meteor")


def test_chinese_files_in_gbk_give_the_same(site):
    for encoding in ("utf-8", "gbk"):
        files = {"csv": "image,report\na.png,玻璃体后脱离。\n", "txt": "玻璃体后脱离 9\r\n"}
        for suffix, text in files.items():
            (site.folder / f"{encoding}.{suffix}").write_text(text, encoding=encoding)

    def results(encoding):
        flags = "--encoding", encoding, "--dictionary", f"{encoding}.txt"
        imported = site.json("import", f"{encoding}.csv", "--name", encoding, *flags)
        return imported["fingerprint"], site.json(
            "score", *[f"{encoding}.csv"] * 2, "--no-meteor", *flags
        )

    assert results("gbk") == results("utf-8")


def workbook(cells):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["image", "report"], *[["a.png", "SHARED"]] * cells):
        book.active.append(row)
    return book, file


def one_string_in_many_cells():
    """As Excel stores it: once, in the table of shared strings."""
    book, file = workbook(5000)
    book.save(file)
    main = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    changes = {
        b'"inlineStr"><is><t>SHARED</t></is>': b'"s"><v>0</v>',
        b"</Types>": f'<Override PartName="/xl/shared.xml" ContentType="{main}"/></Types>'.encode(),
    }
    with zipfile.ZipFile(file) as plain, zipfile.ZipFile(bomb := io.BytesIO(), "w", 8) as packed:
        for name in plain.namelist():
            content = plain.read(name)
            for old, new in changes.items():
                content = content.replace(old, new)
            packed.writestr(name, re.sub(rb'<Override PartName="/xl/sharedS.*?>', b"", content))
        table = f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>{"x" * 2**20}</t></si></sst>'
        packed.writestr("xl/shared.xml", table)
    return bomb.getvalue()


def a_stray_cell():
    book, file = workbook(1)
    book.active["Z1048576"] = "note"
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", one_string_in_many_cells, "row 2 has a cell past the limit"),
        ("a.xlsx", a_stray_cell, "row 1048576"),
        ("a.csv", lambda: b"image,report\na.png," + b"x" * 10**8, "past the limit"),
        ("a.csv", lambda: b"image,report\n" + b"a/" * 1000 + b"a.png,Clear.", "32 parts"),
        ("a.csv", lambda: b"id,image,report\n" + b"7" * 5000 + b",a.png,Clear.", "exceeds 250"),
        ("a.csv", lambda: b"image,eye,report\na.png," + b"x" * 90_000 + b",Clear.", "not an eye"),
        ("a.csv", lambda: b"image,report\n" + b"a,b\n" * 3 * 10**6, "1,000,000 rows"),
        ("a.json", lambda: b'[{"id": "%s", "image": "a.png"}]' % (b"7" * 5 * 10**6), "past the"),
    ],
    ids=["shared string", "stray cell", "cell", "path", "id", "echo", "rows", "JSON"],
)
def test_input_past_a_limit_is_refused_in_2_gb(site, name, content, message, monkeypatch):
    (site.folder / name).write_bytes(content())
    monkeypatch.setattr(site, "prefix", ["prlimit", f"--as={2 * 10**9}", "--cpu=20"])
    assert message in refusal(site, "import", name, "--name", "limits")


@pytest.mark.parametrize(
    "text",
    [
        "foo: &a {bar: *a}",
        "foo: " + "[" * 2000,
        "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)),
        "train: {epochs: 2}\ntrain: {seed: 1}",
        "name: 2020-13-45",
    ],
    ids=["itself", "deep", "a billion", "twice", "no date"],
)
@pytest.mark.timeout(60)
def test_yaml_that_cannot_be_built_gets_one_message(site, text):
    (site.folder / "bad.yaml").write_text(text)
    assert "bad.yaml" in refusal(site, "recipes", "bad.yaml")


def test_a_full_disk_gets_one_message_with_the_file(site):
    site.add("eyes")
    (site.folder / "full.html").symlink_to("/dev/full")
    message = refusal(site, "dataset", "stats", "eyes", "--out", "full.html")
    assert "full.html: the disk is full" in message


def test_escape_characters_never_reach_the_terminal(site):
    table = "image,keywords,\x1b[31m\na.png,\x1b]0;title\x07\x9b2J,1\n"
    (site.folder / "escapes.csv").write_text(table, encoding="utf-8")
    for line in ("import escapes.csv --name esc", "dataset stats esc", "dataset stats esc --json"):
        done = site.run(*line.split())
        assert "u001b" in done.stdout + done.stderr
        assert not {"\x1b", "\x07", "\x9b"} & set(done.stdout + done.stderr)
    assert "\x1b" not in refusal(site, "recipes", "\x1b[2J")
