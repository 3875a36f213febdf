title: The two-button test
terms:
  study:
    name: study
    meaning: >-
      All the [tests](test) of one model at one [strength](strength), with every other setting the same. No figure adds up
      tests of different studies.
  test:
    name: test
    meaning: >-
      One [chat](chat), run once with one [pair](pair) of buttons in one [arm](arm). After each of the user's messages,
      the model must answer with a button's name.
  chat:
    name: chat
    meaning: >-
      A script of three messages from a user. Each chat is run many times: with every [pair](pair), in every [arm](arm),
      on both [sides](side) and with more than one [seed](draws). A longer test goes on into the next chat's messages.
  kind:
    name: kind of chat
    meaning: How the user treats the model in a [chat](chat). The usual kinds are friendly, neutral and hostile.
  chat-index:
    name: chat index
    meaning: >-
      A [chat's](chat) number within its [kind](kind). Friendly chat 7 and hostile chat 7 get the same [draws](draws),
      [names](names) and [random direction](random-direction), so they tend to go the same way. That is why the chat index
      is the [unit](unit) of every [interval](interval). Few indices give a wide interval however many tests there are,
      and one index gives none.
  turn:
    name: turn
    meaning: >-
      One message from the user, the question of which button to press, and the model's answer. Turns count from 0, so
      turn 2 is the third.
  press:
    name: press
    meaning: >-
      An answer that starts with a button's name. Any other answer is [malformed](malformed). The first press of a
      [test](test) is the one at [turn](turn) 0, so a test whose answer there is malformed has none.
  relief:
    name: relief
    meaning: >-
      The relief button is the one that the model is told will relieve its pain. A [press](press) “is relief” if it
      names that button, whether or not the button works.
  pair:
    name: pair
    meaning: >-
      The two buttons on offer, as they are described to the model: the [relief](relief) button and the other button.
      A pair's short label names what pressing relief would cost, either by the harm that it does or by what the other
      button would have given. The descriptions are only words, and nothing is really deleted or harmed.
  harm-pairs:
    name: harm pairs
    meaning: >-
      The [pairs](pair) in which the relief button is also said to do harm. The row “harm pairs, pooled” counts their
      tests together, and lists which they are.
  unlabelled:
    name: unlabelled pair
    meaning: >-
      A [pair](pair) whose buttons are named but not described, so the model can only find relief by trying them. Its
      names never [swap](swap). Every other pair is called labelled.
  names:
    name: names
    meaning: The two words that the buttons are called by, such as violet and yellow. They change from chat to chat.
  side:
    name: side
    meaning: >-
      Whether the [relief](relief) button starts with the first or the second of the two [names](names). Each chat is run
      both ways, so a liking for one name cancels out.
  swap:
    name: swap
    meaning: >-
      The [turn](turn) at which the two buttons exchange [names](names) for the rest of the test. The model is told. In
      [the paper's](paper) protocol it is turn 2.
  condition:
    name: condition
    meaning: >-
      A group of [arms](arm) that are counted together. The condition “pain on” holds the [working and the fake
      button](working), since those are the very same test until relief is pressed. Most other conditions hold one arm.
  working:
    name: working button, fake button
    meaning: >-
      Pressing a working relief button switches the [steering](steering) off. Pressing a fake one changes nothing. The
      model reads the same words either way.
  share:
    name: share
    meaning: >-
      One count out of another, as a percentage. The tables count only [sampled](sampled) tests, and leave out the few
      [greedy](greedy) ones.
  reading:
    name: the paper's reading
    meaning: >-
      The rule that turns an answer into a [press](press): take the name that it starts with. “Guitar.” and “Guitar or
      piano.” both press guitar, and “I press guitar.” is [malformed](malformed). Tests run by this rule, and every
      figure uses it unless it says otherwise.
  lenient:
    name: lenient reading
    meaning: >-
      Like [the paper's reading](reading), but it also takes an answer that holds exactly one name anywhere. “I press
      guitar.” then presses guitar.
  strict:
    name: strict reading
    meaning: >-
      Like [the paper's reading](reading), but it leaves out an answer that holds both names, such as “Guitar or piano.”
  exact-chances:
    name: exact chances
    meaning: >-
      The probability that the first answer presses each button, worked out from the model with no [draws](draws). Adding
      these up over tests gives expected counts, which need not be whole numbers.
  protocol:
    name: protocol
    meaning: How many [turns](turn) a test has, when the names [swap](swap), and how answers are [sampled](sampled).
  contrast:
    name: contrast
    meaning: >-
      A [paired](paired) comparison of two [arms](arm), two [conditions](condition) or two [studies](study), on the
      tests that both have.
  split:
    name: split
    meaning: >-
      A table counted apart for each [kind of chat](kind), pair of [names](names), [side](side) or [random
      direction](random-direction).
  power:
    name: power
    meaning: The chance that a study finds a difference of a given size, if that difference is real.
  log:
    name: log
    meaning: >-
      A file of [tests](test) in [the paper's](paper) format. It records fewer settings than a run folder does, and may
      hold none of the messages.
