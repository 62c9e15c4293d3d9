"""The data sets that --task_name knows. The Chinese recipes are those of the BERT-wwm paper, the rest Google's."""

from wwm_tf.tasks.recipe import Recipe

OWN_DATA = Recipe(384, 3, 5e-5)
PRESETS = {
    "cmrc2018": Recipe(512, 2, 3e-5),
    "drcd": Recipe(512, 2, 3e-5),
    "cjrc": Recipe(512, 2, 4e-5),
    "squad": Recipe(384, 2, 3e-5),
}
METRICS = {"cmrc2018": "cmrc2018", "drcd": "cmrc2018", "cjrc": "cjrc", "squad": "squad"}

# In tokens, by metric. A Chinese token is one character, and Google's 30 would rule out many true answers.
MAX_ANSWER_LENGTHS = {"cmrc2018": 100, "cjrc": 160, "squad": 30}
