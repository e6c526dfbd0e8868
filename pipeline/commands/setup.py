from argparse import Namespace

from r3net.tasks.score.jars import MAVEN_CENTRAL, install_spice, obstacles
from r3net.tasks.score.settings import METRICS
from r3net.tasks.vocabulary.tagger import install_tagger


def run(arguments: Namespace) -> None:
    if arguments.general:
        from r3net.predictors.general.encoders import Encoders
        from r3net.predictors.general.weights import DINO, SIGLIP, VISION, dino_file, siglip_file

        print(f"{DINO.repository} is in {dino_file()}")
        print(f"{SIGLIP.repository} is in {siglip_file(VISION)}")
        towers = Encoders().towers
        _ = towers.dino, towers.siglip  # on a CPU, their first use writes their graphs
        if not arguments.spice:  # only training needs the rest
            return
    print(f"spaCy's English model is in {install_tagger()}")
    if arguments.spice:
        print(f"SPICE's jars are in {install_spice(arguments.maven_url or MAVEN_CENTRAL)}")
    for metric, obstacle in obstacles(METRICS).items():
        print(f"{metric.upper()} can't run yet. {obstacle}")
