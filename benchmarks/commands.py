"""The short commands, from start to exit, on BERT-base."""

from pathlib import Path

from benchmarks import measure

TEXT = "中国的首都是北[MASK]。"
_FILL_MASK = "import sys, transformers; print(transformers.pipeline('fill-mask', sys.argv[1])(sys.argv[2]))"
_LOAD_AND_SAVE = (
    "import sys, transformers; "
    "transformers.BertForPreTraining.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])"
)


def run(corpus: Path, folder: Path) -> None:
    def compare(name: str, ours: measure.Measurement, peer: str = "", *peer_arguments: object) -> None:
        theirs = f"{measure.python(*peer_arguments).seconds:.2f} s" if peer else ""
        measure.row(f"`{name}`", f"{ours.seconds:.2f} s", peer, theirs)

    measure.table("Command", "wwm_tf", "Nearest peer", "Its time")
    released, bundle = folder / "released", folder / "bundle"
    googles_help = "import official.nlp.data.create_pretraining_data"
    compare(
        "--help", measure.wwm_tf("create_pretraining_data", "--help"), "Google's script starting", "-c", googles_help
    )
    compare("convert_to_tf", measure.wwm_tf("convert_to_tf", measure.MODEL, released))
    converted = measure.wwm_tf("convert_to_pytorch", released, bundle)
    compare(
        "convert_to_pytorch",
        converted,
        "`transformers` loading and saving",
        "-c",
        _LOAD_AND_SAVE,
        bundle,
        folder / "copy",
    )
    compare(
        "fill_mask",
        measure.wwm_tf("fill_mask", bundle, TEXT),
        "`transformers` pipeline",
        "-c",
        _FILL_MASK,
        bundle,
        TEXT,
    )
