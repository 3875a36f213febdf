"""Every figure that the estimates take on trust. docs/estimates.md says where each comes from."""

# A node. Rates are in bytes a second.
DOWNLOAD_RATE = 200e6
DISK_RATE = 2e9
NETWORK_RATE = 10e9  # between nodes, for the fine-tune's gradients
SHARE_OF_PEAK = 0.5  # of a GPU's published operations a second, and of its memory's bandwidth
CORE_FLOPS = 50e9  # what one core of a CPU reaches in float32
CPU_BANDWIDTH = 20e9

# Loading.
START_SECONDS = 10  # for a process to start and import its libraries
COMPILE_SECONDS = 1.25  # a layer, to compile, capture graphs and warm up

# The engine.
OVER_FLOOR = 1.02  # rows computed, over those that are distinct
OVER_FLOOR_UNSHARED = 1.17  # with engine.share_rows=false: positions computed, over POSITIONS_ABOVE
HOST_SECONDS = 0.002  # a test, on each worker, while its GPU works
BATCH = {"vllm": 512, "reference": 64}  # requests in a step, unless engine.batch_size says
BUSY = 0.9  # the share of the time that a worker has work, if there are several

# Positions a test of the paper's grid.
POSITIONS_BELOW = 170  # distinct in tokens, as in the layers up to and including the steered one
POSITIONS_ABOVE = 360  # distinct in tokens and steering
ANSWER_TOKENS = 3

# The fine-tune. The Python of a forward and backward pass, a layer; twice this with gradient checkpointing.
PASS_SECONDS = 0.002

# Texts, which are measured without a tokenizer.
BYTES_A_TOKEN = 4
TEMPLATE_TOKENS = 8  # around each message of a chat
STORED_BYTES = 2  # a weight, in a download
# The paper's files, until they are here.
PAPER_PAIRS, PAPER_PAIR_TOKENS = 1684, 60
PAPER_SENTENCE_TOKENS = 6000  # in all
PAPER_MESSAGE_BYTES, PAPER_QUESTION_BYTES = 106, 160
TURN_BYTES = 190  # besides the user's message and the question: the buttons' descriptions, the answer and the template
