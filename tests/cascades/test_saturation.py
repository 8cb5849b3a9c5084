"""Random rewrites cause merges and cycles at any moment. None may hide a binding."""

from dataclasses import dataclass
from random import Random

from tests.cascades.toy import HOME, Pile, Work, search, traits
from thalweg.cascades import Pattern, Stage, Unary, change_traits, converter_rule, rule

BUDGET = 150


@dataclass(eq=False)
class Letter(Unary):
    letter: str

    def derive(self):
        return "a"


@converter_rule(Letter)
def write(_, letter):
    yield Work((change_traits(letter.input, traits(HOME)),), letter.letter, traits(HOME), 1)


def spell(word, tail):
    for letter in reversed(word):
        tail = Letter(tail, letter)
    return tail


def respell(old, new):
    inputs = ()
    for letter in reversed(old):
        inputs = (Pattern(Letter, *inputs, when=lambda e, letter=letter: e.letter == letter),)
    return rule(inputs[0], f"{old} to {new}")(lambda _, *bound: [spell(new, bound[-1].input)])


def test_no_rule_has_anything_left_to_add_after_exploration():
    saturated = 0
    for seed in range(300):
        random = Random(seed)

        def word(shortest, longest, random=random):
            return "".join(random.choices("xyz", k=random.randint(shortest, longest)))

        rules = [respell(word(1, 3), word(0, 2)) for _ in range(4)]
        tree = spell(word(4, 9), Pile("a"))
        stages = [Stage(budget=seed % 4), Stage(budget=BUDGET)]
        _, planner = search(tree, [*rules, write], stages=stages, trace=True)
        if sum(planner.trace.rules[made.name].firings for made in rules) >= BUDGET:
            continue
        saturated += 1
        memo, version = planner.memo, planner.memo.version
        members = [member for group in memo.groups for member in group.members]
        for member in [member for member in members if type(member.expression) is Letter]:
            for made in rules:
                for binding in made.pattern.bind(member):
                    (result,) = made.function(None, *[bound.expression for bound in binding])
                    memo.insert(result, member.group)
        assert memo.version == version, seed
        assert {member.state.value for member in members} == {"implemented"}, seed
    assert saturated > 200
