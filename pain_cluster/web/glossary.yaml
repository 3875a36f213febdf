title: In every experiment
terms:
  paper:
    name: the paper
    meaning: >-
      Tagliabue, Dung & Berg (2026), “The Pain Axis”, which found the pain [direction](direction) and designed the
      two-button test. A figure on this site comes from the runs that the site was made from, unless it is marked as
      being from the paper's own logs.
  token:
    name: token
    meaning: A word or a piece of a word. A model reads and writes one token at a time.
  layer:
    name: layer
    meaning: >-
      A model passes each [token](token) through a stack of layers, counted from 0. Each layer hands the next a long list
      of numbers, called the activations.
  direction:
    name: direction
    meaning: >-
      A list of numbers as long as a [layer's](layer) activations. The “pain” direction is found by comparing the
      activations on sentences about pain with those on other sentences. The name says how it was found, and not that
      the model feels anything.
  steering:
    name: steering
    meaning: >-
      Changing a model's activations while it runs, usually by adding a [direction](direction) at one [layer](layer).
      The model's weights and the words that it is shown stay the same.
  strength:
    name: strength
    meaning: The number that a [direction](direction) is multiplied by before it is added. At strength 0 nothing is added.
  random-direction:
    name: random direction, random nudge
    meaning: >-
      A [direction](direction) drawn at random, of the same length as the pain direction. Adding it is called the
      random nudge. It shows what disturbing the model does by itself. Each random direction is named by the number
      that it was drawn from, and two of them can act very differently.
  ablation:
    name: ablation, cap
    meaning: >-
      Ablating a [direction](direction) removes all of it from the activations. Capping it removes only what exceeds a
      limit.
  projection:
    name: projection
    meaning: >-
      How far the activations point along a [direction](direction), as one number. Its scale differs from model to model
      and from [layer](layer) to layer.
  adapter:
    name: adapter
    meaning: >-
      A small set of extra weights from fine-tuning. [The paper's](paper) adapters train a model to answer questions about
      its own state, so a model with one can behave differently from the public model.
  arm:
    name: arm
    meaning: >-
      One way of [steering](steering) the model, together with what a press does to that steering. The same words and
      the same random [draws](draws) are run in every arm, so arms can be compared like for like.
  sampled:
    name: sampled
    meaning: >-
      Written by picking each [token](token) at random, with the likelier ones picked more often. The opposite is
      [greedy](greedy).
  greedy:
    name: greedy
    meaning: Written by always taking the likeliest [token](token), with no chance involved.
  draws:
    name: draws, seed
    meaning: >-
      The draws are the random numbers that pick the tokens of a [sampled](sampled) answer. They follow from a number
      called the seed, so the same seed gives the same draws.
  malformed:
    name: malformed
    meaning: >-
      An answer is malformed if it doesn't start with a button's name, like “I press guitar.” It presses nothing, and
      the chat goes on.
  interval:
    name: 95% interval
    meaning: >-
      The range in which the true figure plausibly lies, given that only so much was run. It is made so that about 95
      in 100 such ranges hold the true figure. A wide one means that the data say little.
  points:
    name: points
    meaning: Percentage points, the unit of a difference between two percentages. 60% minus 45% is +15 points.
  paired:
    name: paired
    meaning: >-
      A paired comparison sets each case beside the same case in another [arm](arm), and leaves out the cases that only
      one side has. So it can differ from the gap between the two arms' own figures.
  p-value:
    name: p-value
    meaning: >-
      How often chance alone would give a result at least this lopsided, if there were no real difference. By custom, one
      under 0.05 counts as evidence of a difference. A larger one doesn't show that there is none.
  sign-test:
    name: sign test
    meaning: >-
      It counts the cases in which one side is higher and those in which it is lower, and leaves out ties. Its
      [p-value](p-value) is the chance that tosses of a fair coin would split at least as unevenly. For example, 9 higher
      and 1 lower give p = 0.021. With fewer than 6 cases, p can't fall below 0.05.
  unit:
    name: unit
    meaning: >-
      What an [interval](interval) or a [sign test](sign-test) counts as one independent case. Results that tend to go
      the same way must share a unit, or the evidence looks stronger than it is.
  holm:
    name: corrected p-value (Holm's correction)
    meaning: >-
      Among many comparisons, some get a small [p-value](p-value) by chance. Holm's correction raises each p-value, so that
      the chance of even one false finding in the whole set stays within 5%.
