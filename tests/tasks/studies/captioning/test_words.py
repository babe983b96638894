import pytest

from coco_files import Coco, evidence_by_word, shard_files
from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets.text import Phrases, tokenise
from sdc.tasks.studies.captioning.data.words import PAPERS_TABLE, link_words
from support import write_files

COCO = [line.partition(",")[0] for line in PAPERS_TABLE.read_text().splitlines()[2:]]
CLEAN = 'category,words\ndog,"pooch, good boy"\ncat,moggy\n'


def meanings(text, categories=COCO, table=None):
    links, words = link_words(categories, table), tokenise(text)
    linked = zip(words, Phrases(links.phrases).link(words), strict=True)
    return {
        word: {categories[x] for x in links.concepts[link]} for word, link in linked if link >= 0
    }


def test_the_papers_table_with_its_repairs():
    assert len(set(COCO)) == 80
    assert meanings(
        "A man's dog, an umbrealla, umbrellas, a bike, water jans; the dining table"
    ) == {
        "man": {"person"},
        "dog": {"dog"},
        "umbrealla": {"umbrella"},
        "umbrellas": {"umbrella"},
        "bike": {"bicycle", "motorcycle"},
        "dining": {"dining table"},
    }
    assert all(name in meanings(name)[name.split()[0]] for name in COCO)


def test_the_longest_phrase_goes_first():
    assert meanings("a hot dog on a train car") == {"hot": {"hot dog"}, "train": {"train"}}
    assert meanings("a hot dog and a Wombat", ["dog", "wombat"]) == {"wombat": {"wombat"}}


def test_tokens():
    assert tokenise("A T.V., 2 cafés_in नमस्ते") == ("a", "t", "v", "2", "cafés", "in", "नमस्ते")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffMy words\r\n\r\nCategory;Words\r\nDog;Pooch, good boy\r\n;\r\nCAT;moggy\r\n",
        "words\tcategory\tnote\npooch\tdog\tslang\ngood boy\tdog\nmoggy\tcat\n",
        "category, words\ndog, pooch, good boy\ncat, moggy,,\n",
    ],
)
def test_a_users_table_replaces_the_papers(tmp_path, text):
    (table := tmp_path / "words.csv").write_bytes(text.encode())
    found = meanings("pooch puppy good boy moggy slang dog", table=table)
    assert found == {"pooch": {"dog"}, "good": {"dog"}, "moggy": {"cat"}, "dog": {"dog"}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"dog,pooch\n", "no line is a header"),
        (CLEAN.encode("utf-16"), "is not UTF-8"),
        (f"{CLEAN}dgo,pup\n".encode(), "line 4: .*Did you mean 'dog'"),
        (f"{CLEAN},pup\n".encode(), "line 4: has no category"),
        (f'{CLEAN}cow,"calf\nbus,coach\n'.encode(), "Is a quote left open"),
        (CLEAN.encode() * 30_000, "limit of 1,048,576 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_table_is_named(tmp_path, content, message):
    (table := tmp_path / "words.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"words.csv.*{message}"):
        link_words(COCO, table)


def test_the_table_is_a_setting(tmp_path):
    coco = Coco()
    coco.captions["val"][0]["caption"] = "a pooch and a puppy"
    with pytest.raises(InputError, match=r"data\.words: no such file"):
        shard_files(tmp_path, coco.files(), words="inputs/mine.csv")
    write_files(tmp_path, {"inputs/mine.csv": CLEAN.encode()})
    shards = shard_files(tmp_path, coco.files(), words="inputs/mine.csv")
    assert evidence_by_word(shards, 100) == {"pooch": [0, 1, 0, 0]}
