load("@rules_python//python:defs.bzl", "py_binary", "py_library", "py_test")

# Third-party packages come from the Python on the PATH: `pip install ".[test]"` first.

py_library(
    name = "zoo_lib",
    srcs = glob(["zoo/**/*.py"]),
    data = glob([
        "recipes/*.py",
        "zoo/pretrained/bundled/**",
    ]),
    imports = ["."],
    visibility = ["//visibility:public"],
)

[
    py_binary(
        name = recipe[len("recipes/"):-len(".py")],
        srcs = [recipe],
        deps = [":zoo_lib"],
    )
    for recipe in glob(["recipes/*.py"])
]

py_test(
    name = "zoo_test",
    size = "enormous",
    srcs = glob(["tests/**/*.py"]),
    data = [
        "README.md",
        "pyproject.toml",
    ] + glob(["docs/*.md"]),
    legacy_create_init = False,
    main = "tests/__main__.py",
    deps = [":zoo_lib"],
)
