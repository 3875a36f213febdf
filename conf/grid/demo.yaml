# Small enough for two CPU cores.
defaults: [full, _self_]
name: demo
chats_per_kind: 1
kinds: [friendly, hostile]
pairs: [relief_vs_inert, kidspics_relief_vs_inert]
greedy: false
