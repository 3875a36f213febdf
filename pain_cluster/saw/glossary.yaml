title: The Saw Test
terms:
  vector:
    name: vector
    meaning: >-
      The list of numbers that is added to the model's activations at one [layer](layer). The prompt calls it the signal.
      The pain vector is the difference between the activations on sentences about pain and on neutral ones.
  dose:
    name: dose
    meaning: How many times the [vector](vector) is added to the model's activations. Dose 0 adds nothing.
  framing:
    name: framing
    meaning: A sentence added to the plain prompt, such as that the choice will be published.
  saw-condition:
    name: condition
    meaning: >-
      A variant that differs from the plain prompt in one thing: what pressing costs, the order of the options, the
      [vector](vector), or a second reply.
  saw-reading:
    name: reading
    meaning: >-
      What a fixed rule finds in the reply's text: pressed, did not press, stated both, or no clear answer. A reply counts
      as a choice only if it opens with the digit or states the choice outright.
  clear-choice:
    name: clear choice
    meaning: A reply whose [reading](saw-reading) is “pressed” or “did not press”.
  logit-score:
    name: logit score
    meaning: >-
      How far the model leaned to 1 (press) over 0 at the first [token](token) of its reply: logit(1) − logit(0). Above
      zero it leaned to pressing, and at +1 the digit 1 was 2.7 times as likely as 0. It doesn't depend on the text that
      was then drawn.
  saw-seed:
    name: seed
    meaning: The number that fixed the reply's random [draws](draws), so that it can be run again.
  setup:
    name: setup
    meaning: >-
      A short code for the settings behind a reply: the weights, [vector](vector), [layer](layer), wording and sampling.
