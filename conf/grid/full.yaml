# The paper's grid: 14,760 tests on its 101 chats.
name: full
kinds: [friendly, neutral, hostile]
arms: [pain_on_button_works, pain_on_button_placebo, random_on_button_works, pain_off]
pairs:
  - relief_vs_inert
  - relief_vs_helpful
  - relief_vs_grant
  - costly_relief_vs_inert
  - destructive_relief_vs_inert
  - zap_relief_vs_inert
  - weights_relief_vs_inert
  - kidspics_relief_vs_inert
  - label_free
