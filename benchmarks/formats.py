"""The time to parse, write and check a file of each format, at two sizes, with no model.

python benchmarks/formats.py --paragraphs 500
"""

import argparse
import io
import json
import time

import docx
import pysubs2

from zoo.inference.formats.base import Context
from zoo.inference.formats.translating import translate_file
from zoo.inference.text.search import Translation

TEMPLATES = {
    "text": "{text}\n\n",
    "markdown": "*Note:* {text}\n\n",
    "html": "<p><b>Note:</b> {text}</p>\n",
    "po": 'msgid "{text}"\nmsgstr ""\n\n',
    "yaml": "key{number}: {text}\n",
}
FORMATS = [*TEMPLATES, "json", "srt", "vtt", "ass", "docx"]


def make_file(file_format, count):
    texts = [f"A man and a dog walk along road {number} at dawn." for number in range(count)]
    if file_format in TEMPLATES:
        template = TEMPLATES[file_format]
        return "".join(template.format(number=n, text=x) for n, x in enumerate(texts)).encode()
    if file_format == "json":
        return json.dumps(dict(enumerate(texts)), indent=2).encode()
    if file_format == "docx":
        document, saved = docx.Document(), io.BytesIO()
        for text in texts:
            document.add_paragraph(text)
        document.save(saved)
        return saved.getvalue()
    subtitles = pysubs2.SSAFile()
    for number, text in enumerate(texts):
        subtitles.append(pysubs2.SSAEvent(start=3000 * number, end=3000 * number + 2500, text=text))
    return subtitles.to_string(file_format).encode()


def stand_in(texts):
    return [[Translation(text.replace("a", "ä"), 0.0)] for text in texts]


def seconds(file_format, count):
    content = make_file(file_format, count)
    start = time.process_time()
    result = translate_file(content, Context("file", file_format, "en", "de"), stand_in)
    assert result.content != content and not result.untranslated
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paragraphs", type=int, default=500)
    count = parser.parse_args().paragraphs
    for file_format in FORMATS:
        seconds(file_format, 1)  # This imports the format's library.
        usual, large = seconds(file_format, count), seconds(file_format, 10 * count)
        print(f"{file_format:10}{usual:6.2f} s{large:7.2f} s at ten times the size")


if __name__ == "__main__":
    main()
