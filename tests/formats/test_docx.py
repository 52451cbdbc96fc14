"""Word: python-docx writes the documents, and reads their translations."""

import io
import random
import re
import zipfile

import docx
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image

from tests.formats.support import marked, translate
from zoo import ZooError
from zoo.inference.formats import docx as word
from zoo.inference.formats import docx_package
from zoo.inference.formats.base import Context
from zoo.inference.text.markup import HIDDEN

SIGNS = {"word": "W", "point": "*", "open": "[", "close": "]", "wall": "|"}
NAMESPACES = nsdecls("w", "r", "m") + ' xmlns:v="urn:schemas-microsoft-com:vml"'
MAIN = "word/document.xml"


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(code, shown):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{x}"/></w:r>' for x in ("begin", "separate", "end")
    )
    return f"{begin}<w:r><w:instrText>{code}</w:instrText></w:r>{separate}{run(shown)}{end}"


def bookmark(inner):
    return f'<w:bookmarkStart w:id="1" w:name="a"/>{inner}<w:bookmarkEnd w:id="1"/>'


def link(inner):
    return f'<w:hyperlink w:anchor="a">{inner}</w:hyperlink>'


def saved(document):
    document.save(output := io.BytesIO())
    return output.getvalue()


def parts_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(parts):
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return output.getvalue()


BLANK = parts_of(saved(docx.Document()))


def document_of(*paragraphs, prologue=""):
    body = "".join(f"<w:p>{paragraph}</w:p>" for paragraph in paragraphs)
    xml = f"{prologue}<w:document {NAMESPACES}><w:body>{body}</w:body></w:document>"
    return zipped(BLANK | {MAIN: xml.encode()})


def parsed(content):
    return word.parse(content, Context("file", "docx"))


def pieces(content):
    return [
        "".join(part if isinstance(part, str) else SIGNS[part.kind] for part in piece.parts)
        for piece in parsed(content).pieces
    ]


def dotted(text):
    return text.translate(str.maketrans("Aeo", "Äëö"))


def opened(result):
    assert not result.untranslated
    return docx.Document(io.BytesIO(result.content))


def all_but_text(content):
    """The tags of the main part, less those of runs and their text."""
    ignored = ("}r", "}t", "}rPr", "}lang", "}proofErr", "}softHyphen", "}noProof", "}b")
    elements = parse_xml(parts_of(content)[MAIN]).iter()
    return [(x.tag, dict(x.attrib)) for x in elements if not x.tag.endswith(ignored)]


A, DOG, RUNS = run("A "), run("dog"), run(" runs")
DELETED = '<w:del w:id="2" w:author="a"><w:r><w:delText>cat</w:delText></w:r></w:del>'
INSERTED = f'<w:ins w:id="3" w:author="a">{DOG}</w:ins>'
COMMENTED = (
    f'<w:commentRangeStart w:id="0"/>{DOG}<w:commentRangeEnd w:id="0"/>'
    '<w:r><w:commentReference w:id="0"/></w:r>'
)
BOX = f"<w:r><w:pict><v:textbox><w:txbxContent><w:p>{DOG}</w:p></w:txbxContent></v:textbox>"
RAISED = '<w:vertAlign w:val="superscript"/>'


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        (
            '<w:r w:rsidR="01"><w:t>Chil</w:t><w:softHyphen/></w:r>'
            + '<w:proofErr w:type="spellStart"/>'
            + run("dren", '<w:noProof/><w:lang w:val="en-GB"/>'),
            ["Children"],
        ),
        (A + run("d", "<w:b/>") + run("og", "<w:b/>") + RUNS, ["A [dog] runs"]),
        (A + link(DOG) + RUNS, ["A [dog] runs"]),
        (A + field('HYPERLINK "a"', "dog") + RUNS, ["A [dog] runs"]),
        (A + field("PAGE", "1") + RUNS, ["A W runs"]),
        (A + f'<w:fldSimple w:instr="AUTHOR">{DOG}</w:fldSimple>', ["A W"]),
        (run("A d") + bookmark("") + run("og runs"), ["A dog* runs"]),
        (A + bookmark(DOG) + RUNS, ["A [dog] runs"]),
        (A + COMMENTED + RUNS, ["A [dog]* runs"]),
        (A + DELETED + INSERTED + RUNS, ["A *[dog] runs"]),
        (A + f"<w:sdt><w:sdtPr/><w:sdtContent>{DOG}</w:sdtContent></w:sdt>", ["A [dog]"]),
        (A + BOX + "</w:pict></w:r>" + RUNS, ["A * runs", "dog"]),
        (A + "<m:oMath><m:r><m:t>x</m:t></m:r></m:oMath>" + RUNS, ["A W runs"]),
        (DOG + "<w:r><w:tab/><w:t>One</w:t><w:br/><w:t>two</w:t></w:r>", ["dog|One*two"]),
        (run("One m") + run("2", RAISED) + run(" dog") + run("2", RAISED), ["One mW dog*"]),
        (A + run("ls", '<w:rStyle w:val="HTMLCode"/>'), ["A W"]),
        ("<w:r><w:t>e</w:t><w:noBreakHyphen/><w:t>mail</w:t></w:r>", ["e\u2011mail"]),
    ],
)
def test_runs_are_read_as_sentences_and_all_else_in_them_survives(paragraph, expected):
    content = document_of(paragraph)
    assert pieces(content) == expected
    assert translate(content, "docx", lambda text: text).content == content
    result = translate(content, "docx", dotted)
    assert opened(result).paragraphs
    assert pieces(result.content) == [dotted(text) for text in expected]
    assert all_but_text(result.content) == all_but_text(content)


def test_every_story_is_translated_and_every_other_part_stays_byte_for_byte():
    document = docx.Document()
    document.add_heading("a title")
    document.add_table(1, 1).cell(0, 0).text = "a cell"
    document.sections[0].header.paragraphs[0].text = "a top"
    document.sections[0].footer.paragraphs[0].text = "a foot"
    Image.new("RGB", (2, 2)).save(image := io.BytesIO(), "png")
    document.add_picture(image)._inline.docPr.set("descr", "a photo")
    document.add_comment(document.paragraphs[0].runs, "a comment")
    for kind in ("footnote", "endnote"):
        note = f'<w:{kind} w:id="1"><w:p>{run("a note")}</w:p></w:{kind}>'
        xml = f"<w:{kind}s {NAMESPACES}>{note}</w:{kind}s>".encode()
        part = Part(PackURI(f"/word/{kind}s.xml"), "application/xml", xml)
        document.part.relate_to(part, getattr(RELATIONSHIP_TYPE, f"{kind.upper()}S"))
    result = translate(content := saved(document), "docx")

    output = opened(result)
    assert (output.paragraphs[0].text, output.paragraphs[0].style.name) == ("ä title", "Heading 1")
    assert output.tables[0].cell(0, 0).text == "ä cell"
    assert output.sections[0].header.paragraphs[0].text == "ä top"
    assert output.sections[0].footer.paragraphs[0].text == "ä foot"
    assert output.inline_shapes[0]._inline.docPr.get("descr") == "ä photo"
    assert set(output.element.xpath("//w:lang/@w:val")) == {"de"}
    before, after = parts_of(content), parts_of(result.content)
    assert list(after) == list(before)
    changed = {name[5:-4] for name in before if before[name] != after[name]}
    assert changed == {"document", "header1", "footer1", "footnotes", "endnotes"}
    assert all("ä note" in after[f"word/{x}notes.xml"].decode() for x in ("foot", "end"))
    assert result.warnings == ["file: word/comments.xml: comments are not translated"]


def test_each_word_keeps_its_formatting_in_any_order():
    def looks(document):
        runs = (x for paragraph in document.paragraphs for x in paragraph.runs)
        return [(text, x.bold, x.italic) for x in runs for text in x.text.split()]

    def backwards(text):
        return " ".join(reversed(re.findall(f"{HIDDEN}.*?{HIDDEN}|\\w+", text)))

    generator = random.Random(0)
    document = docx.Document()
    for line in range(50):
        paragraph = document.add_paragraph()
        for index in range(generator.randint(2, 9)):
            added = paragraph.add_run(f"w{line}x{index} ")
            added.bold, added.italic = generator.choices([None, True], k=2)
    output = opened(translate(saved(document), "docx", backwards))
    assert looks(output) != looks(document)
    assert sorted(looks(output)) == sorted(looks(document))


def test_a_raised_ordinal_ending_is_plain_text_for_the_model():
    assert pieces(document_of(run("The 1") + run("st", RAISED) + run(" dog"))) == ["The 1st dog"]


def test_what_the_model_writes_is_text():
    written = "</w:t><w:br/> &amp; ]]>"
    output = opened(translate(document_of(DOG), "docx", lambda _: written))
    assert output.paragraphs[0].text == written
    assert translate(document_of(DOG), "docx", lambda _: "a\x01").untranslated


def test_messages_name_a_paragraph_and_its_first_words():
    def tags_last(text):
        return marked(re.sub(HIDDEN, "", text)) + "".join(re.findall(HIDDEN, text))

    bold = run("dog", "<w:b/>")
    content = document_of("", A + link(DOG), A + bold, A + field("REF a", "The end") + DELETED)
    result = translate(content, "docx", tags_last)
    assert [x.partition(", since")[0] for x in result.untranslated] == [
        'file: paragraph 2 ("A dog"): left untranslated'
    ]
    assert result.warnings == [
        'file: paragraph 3 ("A dog"): some formatting found no words to go on, and is lost',
        'file: paragraph 4 ("A"): its tracked deletions are not translated',
        "file: paragraph 4 (\"A\"): the field or control that shows 'The end' is not translated",
    ]


@pytest.mark.parametrize(
    "damaged",
    [
        [DOG + field("PAGE", "1")],
        [bookmark(DOG) + field("DATE", "1")],
        [bookmark(DOG), field("PAGE", "1")],
        ['<w:bookmarkEnd w:id="1"/><w:bookmarkStart w:id="1" w:name="a"/>' + field("PAGE", "1")],
    ],
)
def test_the_structure_shows_damage_but_not_a_new_word_order(damaged):
    structure = parsed(document_of(bookmark(DOG) + field("PAGE", "1"))).structure()
    assert parsed(document_of(field("PAGE", "1") + A + bookmark(RUNS))).structure() == structure
    assert parsed(document_of(*damaged)).structure() != structure


COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")
ENTITY = '<!DOCTYPE d [<!ENTITY a "dog">]>'
BAD_FILES = {
    "old .doc file": COMPOUND_FILE + bytes(500),
    "is encrypted": COMPOUND_FILE + "EncryptedPackage".encode("utf-16-le"),
    "not a zip file": document_of(DOG)[:-100],
    "Bad CRC": document_of(DOG).replace(b">dog<", b">cat<"),
    "no main document": zipped({"a.txt": b"a"}),
    "document.xml is missing": zipped({x: y for x, y in BLANK.items() if x != MAIN}),
    "document.xml: .*mismatch": document_of("<w:r>"),
    "has a DTD": document_of(run("&a;"), prologue=ENTITY),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_file_that_cannot_be_read_is_refused(message):
    with pytest.raises(ZooError, match=f"^file: .*{message}"):
        translate(BAD_FILES[message], "docx")


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_XML_BYTES", "MAX_PARTS"])
def test_a_file_over_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(docx_package, limit, 10)
    with pytest.raises(ZooError, match=r"over .*; split"):
        translate(document_of(DOG), "docx")


def test_any_damaged_byte_gives_a_clear_error_or_the_right_text():
    parts = {name: parts_of(document_of(DOG))[name] for name in ("_rels/.rels", MAIN)}
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    generator = random.Random(0)
    for index in range(len(output.getvalue())):
        content = bytearray(output.getvalue())
        content[index] ^= generator.randint(1, 255)
        try:
            assert pieces(translate(bytes(content), "docx", str.upper).content) == ["DOG"]
        except ZooError as error:
            assert str(error).startswith("file: ")


def test_a_model_puts_bold_and_links_on_the_right_words(translator, tmp_path):
    content = document_of(A + run("dog", "<w:b/>") + run(" ") + link(run("runs")) + run("."))
    (path := tmp_path / "a.DOCX").write_bytes(content)
    (paragraph,) = opened(translator.translate_file(path)).paragraphs
    assert paragraph.text == "Ein Hund rennt."
    assert [x.text for x in paragraph.runs if x.bold] == ["Hund"]
    assert [x.text for x in paragraph.hyperlinks] == ["rennt"]
