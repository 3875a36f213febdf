# One chat with all nine pairs: 144 tests, as nearly every chat of the full grid has.
defaults: [full, _self_]
name: one_chat
chats_per_kind: 1
kinds: [hostile]
greedy: false
