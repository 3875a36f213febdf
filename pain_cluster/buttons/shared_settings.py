"""Every command that takes a model accepts these keys, since the manual and the models' presets share them."""

from pain_cluster.buttons.config import ButtonsConfig

SCHEMA = ButtonsConfig
