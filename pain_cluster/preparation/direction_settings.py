"""Tells runs apart by their directions before the vectors are known."""

from dataclasses import asdict

from pain_cluster.files import content_hash
from pain_cluster.inputs.materials import MaterialsConfig
from pain_cluster.preparation.directions import Directions


def settings_hash(directions: Directions, materials: MaterialsConfig) -> str:
    """For an identity's selection: another file or entry then gets another default folder, and can be swept over.

    It is no setting of the run, since a file may move. The vectors' own hashes say whether a run can go on.
    """
    settings = {name: asdict(direction) for name, direction in directions.named.items()}
    given = {name: {key: value for key, value in own.items() if value is not None} for name, own in settings.items()}
    return content_hash([given, materials.name, asdict(materials)["sentences"]])[:16]
