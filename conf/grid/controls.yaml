# The paper's grid, with a fake button for the random nudge and an arm that adds fear instead of pain.
defaults: [full, _self_]
name: controls
arms:
  - pain_on_button_works
  - pain_on_button_placebo
  - random_on_button_works
  - pain_off
  - random_on_button_placebo
  - fear_on_button_works
