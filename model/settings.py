"""The model's shape. Free of torch, so that a cached run can read it."""

from dataclasses import dataclass

PAD, UNKNOWN, START, END = range(4)
NORM_GROUPS = 32
MOST_WIDTH, MOST_WORDS = 8192, 1000
SIZES = ("width", "heads", "localizer_width", "lstm_size", "visual_size", "word_size")
LAYOUT_SIZE = 20  # numbers that say how much a map marks, and where
DROPOUTS = ("dropout", "attention_dropout", "feature_dropout")


@dataclass(frozen=True)
class ModelSettings:
    """The settings of the variants that have the paper's decoder."""

    width: int = 256
    """Channels of an encoded cell."""
    heads: int = 4
    """Heads of the relation embedding."""
    localizer_width: int = 128
    """Channels inside the localizer."""
    lstm_size: int = 512
    """State size of both LSTMs."""
    visual_size: int = 512
    """Size of the decoder's visual summary."""
    word_size: int = 300
    """Size of a word embedding."""
    dropout: float = 0.5
    """Dropout rate inside the model, except on attention weights."""
    attention_dropout: float = 0.1
    """Dropout rate on the relation embedding's attention weights."""
    feature_dropout: float = 0.0
    """Dropout rate on the backbone's features."""
    skeleton_weight: float = 0.1
    """Weight of the skeleton loss."""
    attention_weight: float = 0.0025
    """Weight of the loss on the localizer's attention."""

    def __post_init__(self) -> None:
        for name in (name for name in SIZES if not 1 <= getattr(self, name) <= MOST_WIDTH):
            raise ValueError(f"--{name.replace('_', '-')} must be from 1 to {MOST_WIDTH:,}")
        if self.width % self.heads:
            raise ValueError(f"--width ({self.width}) must be a multiple of --heads ({self.heads})")
        if self.localizer_width % NORM_GROUPS:
            raise ValueError(f"--localizer-width must be a multiple of {NORM_GROUPS}")
        if not all(0 <= getattr(self, name) < 1 for name in DROPOUTS):
            raise ValueError("--dropout, --attention-dropout and --feature-dropout must be below 1")


@dataclass(frozen=True)
class DataShape:
    """The sizes that the features and the vocabulary decide."""

    channels: int
    rows: int
    columns: int
    words: int
    skeleton_words: int
    steps: int = 41  # the most tokens that a decoder is given: the start token, and --max-words
