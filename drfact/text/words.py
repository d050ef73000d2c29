"""Split text into words, and reduce each to the forms by which it is matched."""

import gzip
import json
import unicodedata
from collections import defaultdict
from functools import cache, cached_property, lru_cache
from importlib import resources
from typing import Any, NamedTuple

import regex

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED_SCRIPTS}]]"
TOKEN = regex.compile(
    rf"(?V1){_LETTER}+(?:(?<=\d)[.,]\d{_LETTER}*)*(?:(?:\+\+|#)(?!\w))?"  # otter, 3.5, v2.1, C++
    rf"|[{_UNSPACED_SCRIPTS}]"  # one character of a script without spaces
    r"|['’](?i:s|t|d|ll|re|ve|m)\b"
    r"|_{2,}|[,;:()?!]"
    r"|\.(?=\s|$)(?<!\b(?:\p{Lu}|St|Mt|Dr|Mr|Mrs|Ms)\.)"  # a full stop, but not in "St. Louis"
)
BLANK = "___"  # The gap in a fill-in question. Any run of two or more underscores becomes this.
_ACCENTS, _STROKES = regex.compile(r"(?<=\p{Latin})\p{Mn}+"), str.maketrans("łøđħı", "lodhi")
QUESTION_WORDS = frozenset("what which who whom whose where when why how".split())
FUNCTION_WORDS = QUESTION_WORDS | frozenset(
    """a an the this that these those some any each every all both either neither no another such
    many much most more few less least several own same other others
    i me my we us our you your he him his she her it its they them their itself themselves
    himself herself yourself someone something anything everything nothing there here
    am is are was were be been being isa do does did done doing have has had having
    can cannot could may might must shall should will would don doesn didn isn
    about above across after against along among around as at before behind below beside between
    beyond by down during for from in inside into near of off on onto out over per since than
    through throughout to toward towards under until up upon via with within without
    and or but nor so yet if because although though while whereas whether unless then thus
    not also very too just only even often usually sometimes always never however""".split()
)


class Word(NamedTuple):
    """The forms by which one token of a text is matched.

    Attributes:
        plain: The token, case-folded.
        noun: Its singular if it could be a plural, and otherwise the same as `plain`.
        lemma: Its base form, whatever its part of speech.
        content: False for a function word or punctuation.
    """

    plain: str
    noun: str
    lemma: str
    content: bool


@cache
def english_table(name: str) -> Any:
    """Load an English table of spacy-lookups-data, without importing spaCy.

    Args:
        name: "index" for the words of each part of speech, "lookup" for each word's lemma, or "exc"
            for the irregular forms.
    """
    file = resources.files("spacy_lookups_data") / "data" / f"en_lemma_{name}.json.gz"
    return json.loads(gzip.decompress(file.read_bytes()))


def _without_s(word: str) -> str:
    """Return the singular of a word by the regular rules for English plurals."""
    if len(word) < 4 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes")) else word[:-1]


class Lexicon:
    """Reduces words to their singulars and lemmas, by regular rules and tables of exceptions.

    An index stores its own lexicon, so that the way its words are matched never changes.

    Args:
        singulars: The singular of each word for which the regular rules are wrong.
        lemmas: The lemma of each word for which the regular rules are wrong.
        fold: Whether to ignore the accents on Latin letters, as people do when they type.

    Attributes:
        word: A cached function that returns the `Word` for one token.
    """

    def __init__(
        self, singulars: dict[str, str], lemmas: dict[str, str], fold: bool = False
    ) -> None:
        self.singulars, self.lemmas, self.fold = singulars, lemmas, fold
        self.word = lru_cache(maxsize=1 << 18)(self._word)

    def __reduce__(self) -> tuple[Any, ...]:
        return Lexicon, (self.singulars, self.lemmas, self.fold)

    @classmethod
    def english(cls, *, fold: bool = False) -> Lexicon:
        """Build the English lexicon from the tables of spacy-lookups-data."""
        index, lookup, irregular = map(english_table, ("index", "lookup", "exc"))
        nouns, verbs = set(index["noun"]), set(index["verb"])
        singulars = {word: word for word in nouns if _without_s(word) not in nouns}
        singulars |= {word: base for word, base in lookup.items() if word.endswith(("s", "men"))}
        singulars |= {word: bases[0] for word, bases in irregular["noun"].items()}
        singulars = {w: base for w, base in sorted(singulars.items()) if base != _without_s(w)}
        lemmas = {word: word[:-1] for word in nouns if word[-3:] == "ies" and word[:-1] in nouns}
        for word, base in lookup.items():
            # The table reduces "number" to "numb" and "feed" to "fee".
            if word in verbs or (word in nouns and word.endswith(("er", "est"))):
                base = irregular["verb"].get(word, [word])[0]
            lemmas[word] = base
        kept = (w for w in sorted(lemmas) if w in singulars or lemmas[w] != _without_s(w))
        return cls(singulars, {word: lemmas[word] for word in kept}, fold)

    def _word(self, token: str) -> Word:
        plain = BLANK if token[0] == "_" else unicodedata.normalize("NFKC", token).casefold()
        if token in ("US", "IT", "WHO", "May"):  # Names that are spelled like function words.
            return Word(token, token, token, True)
        if not token[0].isalnum() or plain in FUNCTION_WORDS:
            plain = plain.replace("’", "'")
            return Word(plain, plain, plain, False)
        if self.fold and not plain.isascii():
            bare = _ACCENTS.sub("", unicodedata.normalize("NFD", plain)).translate(_STROKES)
            plain = plain if bare in FUNCTION_WORDS else unicodedata.normalize("NFC", bare)
        noun = self.singulars.get(plain) or _without_s(plain)
        return Word(plain, noun, self.lemmas.get(plain) or self.lemmas.get(noun, noun), True)

    @cached_property
    def _plurals(self) -> dict[str, list[str]]:
        plurals = defaultdict(list)
        for plural, singular in self.singulars.items():
            plurals[singular].append(plural)
        return plurals

    def lemmas_of(self, noun: str) -> set[str]:
        """Return the lemmas of all the words whose singular is `noun`."""
        forms = (noun, f"{noun}s", f"{noun}es", f"{noun[:-1]}ies", *self._plurals.get(noun, ()))
        return {word.lemma for word in map(self.word, forms) if word.noun == noun}

    def split(self, text: str) -> list[Word]:
        """Split a text into words and punctuation marks, each with the forms that match it.

        Example:
            >>> [word.lemma for word in Lexicon.english().split("Mice ran.")]
            ['mouse', 'run', '.']
        """
        return [self.word(token) for token in TOKEN.findall(text)]
