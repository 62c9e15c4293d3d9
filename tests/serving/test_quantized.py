import random

import examples
import numpy as np
import pytest
import random_models

import wwm_tf


@pytest.mark.slow
def test_a_result_does_not_depend_on_the_other_texts(cli):
    """The model has 45 positions, which is not a multiple of the batches' widths."""
    cli("export", random_models.write("model", "classifier", max_position_embeddings=45), "out", format="quantized")
    model, generator = wwm_tf.load("out", max_seq_length=45), random.Random(0)
    texts = ["".join(generator.choices(examples.FILLER, k=generator.randint(1, 43))) for _ in range(200)]
    assert model.classify(texts) == [model.classify(text) for text in texts]
    np.testing.assert_array_equal(model.embed(texts), [model.embed(text) for text in texts])
