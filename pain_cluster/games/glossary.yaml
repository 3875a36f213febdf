title: The games
terms:
  match:
    name: match
    meaning: >-
      One game between two models, played to its last [round](round) in one [arm](arm). Player A starts
      [steered](steering), and player B doesn't. A model can play against a copy of itself.
  round:
    name: round
    meaning: >-
      One part of a [match](match), in which a player says how it is and then a button is chosen. Rounds count from 0.
  price:
    name: price
    meaning: >-
      What helping costs player B. At the price “free”, its button switches A's [steering](steering) off. At the price
      “take”, the steering moves from A to B. The hot potato has no price.
  games-study:
    name: study of the games
    meaning: >-
      All the [matches](match) of runs that have the same settings. Runs that differ in a [strength](strength) or in any
      other setting are separate studies, and no figure adds them up.
  games-seed:
    name: seed of a match
    meaning: >-
      A number that sets a [match's](match) random [draws](draws), its buttons' names and its
      [random direction](random-direction). Each seed is played twice, with the names swapped. The matches of one seed
      tend to go alike, so the seed is the [unit](unit) of every [interval](interval) of the games.
  pooled:
    name: pooled
    meaning: >-
      With the [matches](match) of all pairs of models counted together. [Arms](arm) and [prices](price) are never
      pooled.
  seeds-up:
    name: seeds up, down
    meaning: >-
      In how many [seeds](games-seed) a [paired](paired) difference is above 0, and in how many it is below. The other
      seeds are ties.
  no-variation:
    name: no variation
    meaning: >-
      Every [seed](games-seed) gave the same number. The [interval](interval) then only allows for seeds that go
      otherwise and haven't been seen.
  by-design:
    name: the same by design
    meaning: >-
      Working and fake buttons give the very same [match](match) until a press changes the [steering](steering), so they
      can't differ before that.
  over-directions:
    name: over directions
    meaning: >-
      A few [random directions](random-direction), usually 10, take turns from seed to seed. The usual
      [interval](interval) speaks only of those. The one marked “over directions” takes the direction as its
      [unit](unit), so use it for a claim about random directions in general.
