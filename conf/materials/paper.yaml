# The published set, fetched by pinned commit and hash. materials.source.checkout=FOLDER reads a clone instead.
name: paper
