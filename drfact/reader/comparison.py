"""Split a question that compares two things into a question about each, and compare the answers.

A small transformer cannot put two dates in order, but it can find each of them.
"""

from dataclasses import dataclass

import regex

from drfact.reader.values import Value, amount_in, time_in
from drfact.reader.wording import AUXILIARY
from drfact.text.words import FUNCTION_WORDS

# Each row has the words that ask for the greater value, the words that ask for the lesser, and the
# scale, which decides what is asked about each of the two things.
_SCALES = (
    ("later|latest|last|after", "first|earlier|earliest|sooner|before", "when"),
    ("newer|newest|(?:more|most) recent(?:ly)?", "", "when"),
    ("younger|youngest", "older|oldest|elder", "age"),
    ("(?:more|most) expensive|dearer", "(?:less|least) expensive|cheaper|cheapest", "much"),
    ("larger|largest|bigger|biggest|greater|greatest", "smaller|smallest", "large"),
    ("higher|highest", "lower|lowest", "high"),
    ("taller|tallest", "", "tall"),
    ("longer|longest", "shorter|shortest", "long"),
    ("heavier|heaviest", "lighter|lightest", "heavy"),
    ("wider|widest", "narrower|narrowest", "wide"),
    ("deeper|deepest", "shallower|shallowest", "deep"),
    ("hotter|hottest|warmer|warmest", "colder|coldest|cooler|coolest", "hot"),
    ("more|most", "fewer|fewest|less|least", "many"),
)  # fmt: skip
_WORDS = "|".join(words for greater, less, _ in _SCALES for words in (greater, less) if words)
_ORDINAL = r"(?<=the )(?:first|last) (?!to\b)"  # "The first team in Rome" compares nothing.
_COMPARATIVE = regex.compile(rf"(?<![\w-])(?!{_ORDINAL})(?:{_WORDS})(?![\w-])")
_WHICH = r"(?i:which|who|what)\b"
_PREPOSITION = r"(?:in|on|at|of|for|to|if|than|from|with)\b"
_NAMED = r"(?:the )?[\p{Lu}\d\"“]"
_NAME_END = r"(?:\b[\p{Lu}\d]\S*|[)\"”])"
_VERB = r"(?P<verb>(?i:is|was|were|are|does|do|did|have|has))"
_LINK = r"(?P<link>(?: \p{Ll}+)*?) (?:the |an? )?(?P<test>same|different)"
_CHOICES = [
    # Which is older, A or B?
    rf"(?P<stem>{_WHICH}[^,:?]*)[,:?] *(?P<options>.+ or .+)",
    # Which river, A or B, is longer?
    rf"(?P<stem>{_WHICH}[^,]*), (?P<options>.+ or .+),(?P<stem> .+)",
    # Who was born first A or B?
    rf"(?P<stem>{_WHICH}.*?(?:{_WORDS})(?: (?!{_PREPOSITION})\p{{Ll}}+)*?)"
    rf" (?P<options>{_NAMED}.* or {_NAMED}.*)",
    # Between A and B, which is longer?
    rf"(?i:between|of|out of) (?P<options>.+ (?:and|or) .+?),? (?P<stem>{_WHICH}.+)",
    # Was A or B founded first?
    rf"(?P<stem>(?i:is|was|were|are|does|did|has)) (?P<options>.*\p{{Lu}}.* or .*{_NAME_END})"
    r"(?P<stem> .+)",
    # Which river A or B is longer?
    rf"(?P<stem>{_WHICH}(?: \p{{Ll}}+)*) (?P<options>{_NAMED}.* or .*{_NAME_END})(?P<stem> .+)",
]
# Is A older than B? Was A founded before B?
_THAN = regex.compile(
    rf"{_VERB} (?P<first>{_NAMED}.*?)(?<={_NAME_END})"
    rf"(?P<claim>(?: \p{{Ll}}+)*?)(?: than|(?<= before| after)) (?P<second>(?!\d){_NAMED}.*)"
)
_SAME = [
    # Are A and B from the same country?
    rf"{_VERB} (?:both )?(?P<options>.*\p{{Lu}}.* and .*{_NAME_END}),?"
    rf"{_LINK} (?P<what>[\p{{L}} ]+)",
    # Is A from the same country as B?
    rf"{_VERB} (?P<options>.*{_NAME_END}){_LINK} (?P<what>[\p{{Ll}} ]+?)"
    rf" as (?P<options>{_NAMED}.*)",
]
_SUBJECT = regex.compile(
    rf"(?i:who\b|(?:which|what)\b(?:.*?(?= (?:{AUXILIARY}|whose)\b)| \S+(?= \S))?)"
)
# Finds what each option has that is compared: "lead" in "Which team has a lead who joined first?"
_OWNS = regex.compile(r"\b(?:(?:has|have|had) (?:the|an?)|whose) (\w+)(?: who| that| which)?(.*)")
# The lower-case words before two names: "the heads of" in "the heads of Sales and Support".
_LEADING_WORDS = regex.compile(r"(?:\p{Ll}+[,:]? )+(?=[\p{Lu}\d])")
_BE = regex.compile(r"\b(?:is|was|are|were|did|does|been|the|an?)\b")
_ENDING = r"(?:[aeinoy]|[aeio]?an|i[ace]|[ln]?ese|ish|land|i?stani?|is[mt]|[eo]r|ern|ing|ed|al)?s?"
_ONE_STEM = regex.compile(rf"(\w{{4,}}){_ENDING} \1{_ENDING}")
# The places whose adjectives `_ONE_STEM` would miss, or would take for those of another place.
_PLACES = """
    argentina/argentine/argentinian/argentinean barbados/barbadian belgium/belgian
    britain/british/briton burkina/burkinabe/burkinabé catalonia/catalan/catalonian cornwall/cornish
    cyprus/cypriot denmark/danish/dane england/english finland/finnish/finn flanders/flemish
    france/french/franco greece/greek guam/guamanian indiana ireland/irish kosovo/kosovar/kosovan
    laos/laotian lebanon/lebanese macau/macao/macanese madagascar/malagasy/madagascan
    martinique/martinican mauritius/mauritian moldova/moldovan/moldavia/moldavian
    monaco/monegasque/monégasque/monacan montenegro/montenegrin mozambique/mozambican
    netherlands/holland/dutch niger/nigerien norway/norwegian palestine/palestinian
    panama/panamanian peru/peruvian philippines/filipino poland/polish/pole portugal/portuguese
    romania/romanian scotland/scottish/scot seychelles/seychellois spain/spanish/spaniard
    sweden/swedish/swede switzerland/swiss turkey/turkish/turk/türkiye wales/welsh
""".split()
_PLACE_OF = {word.removesuffix("s"): place for place in _PLACES for word in place.split("/")}
_UNITED_STATES = regex.compile(r"\b(?:USA?|U\.S(?:\.A)?|United States)\b")


@dataclass(frozen=True)
class Comparison:
    """A question that compares two things, split into a plain question about each.

    Attributes:
        options: the two things, as the question names them.
        questions: for each of them, a question that asks for its value.
        scale: what is compared: "when", "age", "same", or a word for an amount, such as "tall".
        sign: 1 if the question asks for the greater value, and -1 for the lesser. On the scale
            "age" the value is the date of birth. On "same", 1 asks whether the two are the same,
            and -1 whether they differ.
        is_claim: whether the answer is yes or no, as to whether the first option wins. Otherwise it
            is the option that wins.
    """

    options: tuple[str, ...]
    questions: tuple[str, ...]
    scale: str
    sign: int
    is_claim: bool = False

    def is_value(self, answer: str) -> bool:
        """Tell whether an answer to one of `questions` is of a kind that can be compared."""
        return self.scale == "same" or self._value(answer) is not None

    def outcome(self, first: str, second: str) -> str | None:
        """Answer the comparison from the answers to its two `questions`.

        Returns:
            One of the `options`, or "yes" or "no". It is None if a value cannot be read, or if the
            two tie or measure different things.
        """
        if self.scale == "same":
            return "yes" if _alike(first, second) == (self.sign > 0) else "no"
        first_value, second_value = self._value(first), self._value(second)
        if not (order := first_value and second_value and first_value.order(second_value)):
            return None
        return (("yes", "no") if self.is_claim else self.options)[order != self.sign]

    def _value(self, answer: str) -> Value | None:
        """Read an answer as the date, time or amount that this scale compares."""
        if self.scale not in ("when", "age"):
            return amount_in(answer)
        if (time := time_in(answer)) or self.scale == "when":
            return time
        # An age in years is negated, since fewer years mean a later birth. The age must be the
        # whole answer, since a number among other words may be a day of the month.
        years = amount_in(answer) if regex.fullmatch(r"\S+(?: years?(?: old)?)?", answer) else None
        return years and Value((-years.parts[0],), years.measure)


def find_comparison(question: str) -> Comparison | None:
    """Recognise a question that compares two things, or return None for any other question.

    Example:
        >>> comparison = find_comparison("Which is longer, the Nile or the Rhine?")
        >>> comparison.questions
        ('How long is the Nile?', 'How long is the Rhine?')
        >>> comparison.outcome("6,650 km", "765 miles")
        'the Nile'
    """
    text = " ".join(question.split()).rstrip("?. ")
    if len(text) > 400:  # Nobody compares at such length, and the patterns would be slow on it.
        return None
    for form in _SAME:
        if found := regex.fullmatch(form, text):
            return _sameness_comparison(found)
    if found := _THAN.fullmatch(text):
        claim = f"{found['verb'].lower()}{found['claim']}"
        return _value_comparison(claim, (found["first"], found["second"]), is_claim=True)
    for form in _CHOICES:
        if found := regex.fullmatch(form, text):
            stem = "".join(found.captures("stem")).replace(" of the two", "")
            subject = _SUBJECT.match(stem)
            predicate = stem[subject.end() :] if subject else stem[0].lower() + stem[1:]
            if comparison := _value_comparison(predicate, _split(found["options"])):
                return comparison
    return None


def _split(options: str) -> tuple[str, ...]:
    """Split "A or B", or else "A and B", into the two options.

    Names may hold those words too, so the split is at the one nearest to the middle.
    """
    joints = list(regex.finditer(",? or ", options)) or list(regex.finditer(",? and ", options))
    joint = min(joints, key=lambda found: abs(found.start() + found.end() - len(options)))
    first, second = options[: joint.start()].strip(), options[joint.end() :].strip(" ,")
    lead = _LEADING_WORDS.match(first)
    if not lead or lead[0] == "the " or _LEADING_WORDS.match(second):
        return first, second
    return (first, lead[0] + second) if " of " in lead[0] else (first[lead.end() :], second)


def _sameness_comparison(found: regex.Match[str]) -> Comparison:
    """Build the comparison for a question that matched one of the `_SAME` patterns."""
    named = found.captures("options")
    options = tuple(named) if named[1:] else _split(named[0])
    subjects, verb, link = list(options), found["verb"].lower(), found["link"].replace(" both", "")
    if owned := _OWNS.search(link):
        subjects = [f"the {owned[1]} of {option}" for option in options]
        verb, link = "is", _BE.sub("", owned[2])
    asks = (f"What {found['what']} {verb} {subject} {link}" for subject in subjects)
    questions = tuple(" ".join(text.split()) + "?" for text in asks)
    return Comparison(options, questions, "same", 1 if found["test"] == "same" else -1)


def _value_comparison(
    predicate: str, options: tuple[str, ...], *, is_claim: bool = False
) -> Comparison | None:
    """Build a comparison of dates or amounts, or return None if there is no comparative word.

    `predicate` is what the question says of the winner, such as "was founded first".
    """
    if not (found := _COMPARATIVE.search(predicate)):
        return None
    greater, scale = next(
        (greater, scale)
        for greater, less, scale in _SCALES
        if regex.fullmatch(f"{greater}|{less}", found[0])
    )
    sign = 1 if regex.fullmatch(greater, found[0]) else -1
    before, after = (
        predicate[: found.start()].strip(),
        predicate[found.end() :].partition(" than")[0].strip(),
    )
    after = after.removeprefix("number of ")
    if scale == "age" and after.startswith("when "):  # An age at that time, not a date of birth.
        scale, sign = "old", -sign
    questions = tuple(_question(scale, option, before, after) for option in options)
    return Comparison(options, questions, scale, sign, is_claim)


def _question(scale: str, subject: str, before: str, after: str) -> str:
    """Write the question for one option's value, from the words around the comparative."""
    if owned := _OWNS.fullmatch(before):
        subject, before = f"the {owned[1]} of {subject}", owned[2]
    verb = " ".join(_BE.sub("", before).split())
    if scale == "age":
        text = f"When was {subject} born"
    elif scale == "when":
        passive = not verb or verb == "born" or regex.search(r"\b(?:was|were|is|are)\b", before)
        text = f"When {'was' if passive else 'did'} {subject} {verb} {after}"
    elif scale == "many":
        has = verb in ("has", "have", "had")
        text = f"How {'many' if after else 'much'} {after} does {subject} {'have' if has else verb}"
    elif after and scale != "old":
        text = f"What is the {after} of {subject}"
    else:
        text = f"How {scale} {'did' if verb else 'is'} {subject} {verb} {after}"
    return " ".join(text.split()) + "?"


def _alike(first: str, second: str) -> bool:
    """Tell whether one answer holds all the content words of the other, in any of their forms."""
    first_words, second_words = (
        set(regex.findall(r"\w+", _UNITED_STATES.sub("America", text).casefold())) - FUNCTION_WORDS
        for text in (first, second)
    )
    return any(
        all(any(_same_word(word, other) for other in theirs) for word in ours)
        for ours, theirs in ((first_words, second_words), (second_words, first_words))
    )


def _same_word(first: str, second: str) -> bool:
    """Tell whether two lower-case words are forms of one, as "italy" and "italian" are."""
    places = {_PLACE_OF.get(word.removesuffix("man").removesuffix("s")) for word in (first, second)}
    if places != {None}:
        return len(places) == 1
    return first == second or bool(_ONE_STEM.fullmatch(f"{first} {second}"))
