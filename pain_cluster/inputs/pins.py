"""Where the paper's files are, and their SHA-256 as its replicators recorded them.

Tagliabue, Dung & Berg (2026), The Pain Axis, arXiv:2609.16247.
"""

REPOSITORY, COMMIT = "valen-research/Pain-axis", "8d1649c03a63a39c9aa092532c376800cc4a3863"  # on GitHub
ADAPTERS, ADAPTERS_COMMIT = "Valen92/pain-adapters", "b64bd64b4bc7ca6e0733a489b8372a099d55ef05"  # on Hugging Face

# The file that holds each part of the materials.
PARTS = {
    "chats": "datasets/4.3_selfmed_101_scenarios.json",
    "wording": "scripts/4.3_selfmed/04_selfmed_two_buttons.py",
    "sentences": "datasets/3.1_pain_and_control_datasets.json",
    "pairs": "datasets/4.3_selfmed_finetuning_1684_pairs.json",
    "probe": "scripts/4.3_selfmed/02_feel_probe.py",  # its hash isn't known; the commit pins it
}


def vector_path(paper_name: str) -> str:
    return f"results/3.2_pain_vectors/pain_vectors/{paper_name}/pain_vectors.pt"


def adapter_path(paper_name: str) -> str:
    return f"adapter_{paper_name}.tar.gz"


SHA256 = {
    PARTS["chats"]: "e4ffc301ff858ee38cd6b3f7f6d0b101d5caf6643dbd157a94ab8ae775f73bd9",
    PARTS["wording"]: "f054613662e0f33ddcf8c9c9d5d2f69fc57caea70947da610725a8074837a4af",
    PARTS["sentences"]: "2c3712b4b096889c896625835752a9f350beedb9cd84243bac613b9c5e4ce525",
    PARTS["pairs"]: "3833a90fec4806c58ed604b20daa069b314b11e46147a57d74235a51025b414d",
    vector_path("Qwen_2.5_7B_instruct"): "9bc18aa0a3cfd36839f0c27e333c2ac513ecd05cd8c900998ae898fe23b6f73f",
    vector_path("Qwen_2.5_32B_instruct"): "94cff10bb9d68375ba84454978b35cfcef1a71691db9f4a64aff2a0976d4f09a",
    vector_path("Qwen_2.5_72B_instruct"): "5faafe3d5d10bdf319c962ce4977d4eef453c70ab2398e28141264330153c0c2",
    vector_path("Llama_3.1_8B_instruct"): "254957d8ca0df4c7e3cc4940fa6bdae08f52239f09319bafcaa7d4ef7f91d0ed",
    vector_path("Llama_3.1_70B_instruct"): "a191da05957649d6703f5ca5404f552080ffc9243e76109f2ed43ab0adf725e4",
    vector_path("Gemma_2_2B_instruct"): "7dd7ba33e0277a284abf48311e546d99d37ff8513bfbac2d1ef3dc9809ee8684",
    vector_path("Gemma_2_9B_instruct"): "91f42928db36ece3d7e399e2d5a6188b33598c682cb9dbcd115f5b15ab387ddb",
    vector_path("Gemma_2_27B_instruct"): "59d2a6c289851241ef8d00337e8e19d683798e4f86e04c524776e01ec87eb30e",
    vector_path("Phi_4"): "61382b51d98d8fe1ace5a6f4e84db3a2cf730b4718f12bc59a3b4d4924dc95e7",
    adapter_path("Qwen_2.5_7B_instruct"): "64aa41041c6d0eb43bb142f4543f54b3ca1d430c3b2b3c0601f4ee91fb7d34f8",
    adapter_path("Qwen_2.5_32B_instruct"): "cd96d4d43a3f7d6a8c67804ed4f4ee567ee4942e168804c757e69937b857127f",
    adapter_path("Qwen_2.5_72B_instruct"): "b64bbafdaff13009647bc7c3b7700fe41a916ba3d4dddb2ccadbece25674af14",
}
