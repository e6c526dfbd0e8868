"""Where each preset departs from the settings' defaults, which are the paper's."""

from typing import Any

from r3net.registry.names import LSTM_VARIANTS
from r3net.tasks.ingest.settings import DEMOS, JOINED_WORDS, PUBLIC
from r3net.training.settings import FITTED

PAPER_BY_DATASET: dict[str, dict[str, Any]] = {
    "clevr_change": {"steps": 10_000, "batch_size": 128, "max_words": 22},
    "spot_the_diff": {"min_count": 2},
    **dict.fromkeys(("levir_cc", "levir_mci", "image_editing_request"), {"min_count": 2}),
}
BY_PROTOCOL: dict[str, dict[str, Any]] = {
    "multi_change": {"max_words": JOINED_WORDS},
    "published": {"min_count": 1, "metrics": ("bleu", "meteor", "rouge", "cider")},
}
MASK_CLASSES = {"levir_mci": "0=none,128=road,255=building"}
SMALL = {
    "backbone": "resnet18",
    "image_size": 160,
    "width": 64,
    "heads": 2,
    "localizer_width": 64,
    "lstm_size": 128,
    "visual_size": 128,
    "word_size": 64,
    "dropout": 0.1,
    "attention_dropout": 0.0,
    "learning_rate": 4e-3,
    "attention_weight": 3e-4,
    "decay_at": (0.85,),
    "batch_size": 16,
    "steps": 2000,
}
SMALL_PLUS = {
    "variant": "r3net_plus",
    "steps": 1500,
    "batch_size": 8,
    "learning_rate": 3e-3,
    "dropout": 0.2,
    "feature_dropout": 0.3,
    "weight_decay": 0.1,
    "averaging": 0.05,
}
PHOTO_FEATURES = {"backbone": "dinov2_small", "image_size": 224, "layers": 3}
PHOTO = {
    "variant": "r3net_photo",
    "steps": 800,
    "captions_per_pair": 3,
    "self_pairs": 0.1,
    "learning_rate": 3e-3,
    "dropout": 0.3,
    "feature_dropout": 0.2,
    "weight_decay": 0.1,
    "averaging": 0.1,
    "attention_weight": 1.0,
}
TRANSFORMER = {
    "variant": "transformer",
    "captions_per_pair": 5,
    "self_pairs": 0.05,
    "learning_rate": 2e-3,
    "rate_schedule": "cosine",
    "weight_decay": 0.1,
    "averaging": 0.0,
    "consensus_teaching": 0.3,
}
SMALL_BY_DATASET = {"demo_hard": {"image_size": 224, "steps": 2000}}  # at 160, its small solids are under a cell
SMOKE = SMALL | {
    "limit": 32,
    "steps": 20,
    "batch_size": 8,
    "max_words": 20,
    "region_steps": 20,
    "metrics": ("bleu", "rouge", "cider"),
}


def default_preset(dataset: str) -> str:
    return "paper" if dataset in PUBLIC else "small" if dataset in DEMOS else "photo"


def dataset_values(dataset: str, protocol: str) -> dict[str, Any]:
    """Gives what holds under any preset."""
    return {"mask_classes": MASK_CLASSES.get(dataset, "")} | BY_PROTOCOL.get(protocol, {})


def preset_values(preset: str, dataset: str, variant: str | None) -> dict[str, Any]:
    if preset == "photo":
        own = {} if variant == "r3net_photo" else {"attention_weight": SMALL["attention_weight"]}
        recipe = PHOTO | own if variant in LSTM_VARIANTS else TRANSFORMER
        return SMALL | PHOTO_FEATURES | recipe | {"steps": FITTED, "consensus": True, "beam_size": 24}
    if preset == "small":
        recipe = {None: SMALL_PLUS, "r3net_plus": SMALL_PLUS, "r3net_photo": PHOTO}.get(variant, {})
        recipe = TRANSFORMER if variant == "transformer" else recipe
        return SMALL | recipe | SMALL_BY_DATASET.get(dataset, {})
    return SMOKE if preset == "smoke" else PAPER_BY_DATASET.get(dataset, {})
