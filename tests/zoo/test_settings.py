from dataclasses import asdict

import pytest

from clinzoo import InputError
from clinzoo.architecture import Architecture
from clinzoo.scripts import train
from clinzoo.scripts.flags import parse
from clinzoo.settings import Settings
from clinzoo.settings.flat import DECLARATIONS, usual

CBM, LSTM = Architecture("cbm", "cbm", "risk"), Architecture("lstm", "lstm", "risk")


def in_use(architecture, **given):
    return architecture.in_use(architecture.completed(architecture.without_idle(Settings(**given))))


def test_a_flag_that_has_no_effect_changes_nothing(caplog):
    assert in_use(LSTM, fine_tune=True, estimator="concrete") == in_use(LSTM)
    assert "--fine-tune, --estimator: no effect on lstm" in caplog.text
    images = Architecture("dup", "pretrained", "dup")
    assert [in_use(images, fine_tune=on)["learning_rate"] for on in (False, True)] == [1e-3, 1e-4]


@pytest.mark.parametrize("cosine", ["0.01", "0.02"])
def test_a_flag_picks_its_recipe_whatever_its_value(cosine):
    given = parse(train.Flags, ["--model", "cbm", "--cosine", cosine]).settings
    assert CBM.recipe(given) == "gradient"
    assert CBM.recipe(parse(train.Flags, ["--model", "cbm"]).settings) == "search"


def test_all_defaults_together_ask_for_the_usual_model(caplog):
    assert in_use(CBM, **{name: usual(name) for name in DECLARATIONS}) == in_use(CBM)
    assert not caplog.text


def test_flags_of_two_recipes_are_refused():
    with pytest.raises(InputError, match="cannot be used with the recipe"):
        CBM.recipe(Settings(cosine=0.5, swap_rounds=1))


@pytest.mark.parametrize("recipe", ["search", "gradient", "paper"])
def test_completed_settings_complete_to_themselves(recipe):
    completed = CBM.completed(Settings(recipe=recipe))
    assert CBM.completed(Settings(**asdict(completed))) == completed
    assert (completed.teacher_share, completed.log_scales) == (
        (0, False) if recipe == "paper" else (0.8, True)
    )


def test_a_head_may_change_its_encoders_defaults():
    mixture = Architecture("moe", "mlp", "moe")
    assert [in_use(mixture, **own)["hidden_layers"] for own in ({}, {"hidden_layers": 1})] == [0, 1]
