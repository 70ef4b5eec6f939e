"""What a researcher asks for when creating a study."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class StudyPlan:
    """Zero or empty leaves a setting to the kind. `imagechat study --help` explains each."""

    kind: str
    source: str
    images: str = ""
    split: str = ""
    photos: int = 100
    raters: int = 0
    per_rater: int = 0
    model: tuple[str, ...] = ()
    predictions: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ()
    styles: tuple[str, ...] = ()
    turns: int = 0
    seed: int = 0
