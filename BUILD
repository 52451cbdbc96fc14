load("@rules_python//python:defs.bzl", "py_binary", "py_library", "py_test")

# Third-party packages come from the Python on the PATH: `pip install ".[test]"` first.

py_library(
    name = "zoo_lib",
    srcs = glob(["zoo/**/*.py"]),
    data = glob([
        "recipes/*.py",
        "zoo/explain/*.html",
        "zoo/explain/*.js",
        "zoo/pretrained/bundled/**",
        "zoo/serving/page/*",
    ]),
    imports = ["."],
    visibility = ["//visibility:public"],
)

[
    py_binary(
        name = recipe[len("recipes/"):-len(".py")],
        srcs = [recipe],
        legacy_create_init = False,
        deps = [":zoo_lib"],
    )
    for recipe in glob(["recipes/*.py"])
]

# One target for each of the suite's folders, such as `layers_test`, and `docs_test`.
[
    py_test(
        name = name + "_test",
        size = "large",
        timeout = "eternal",
        srcs = glob(["tests/**/*.py"]),
        args = [path],
        data = [
            "CHANGELOG.md",
            "README.md",
            "pyproject.toml",
        ] + glob([
            "benchmarks/*.py",
            "docs/*.md",
            "docs/*.png",
            "tests/families/bart/*",
            "tests/families/checkpoints/**",
            "tests/families/recorded/*",
            "tests/pretrained/formats/**",
        ]),
        env_inherit = [
            "HOME",
            "PATH",
            "ZOO_OLD_TENSORFLOW_PYTHON",
            "ZOO_TEST_DATA",
        ],
        legacy_create_init = False,
        main = "tests/__main__.py",
        deps = [":zoo_lib"],
    )
    for name, path in dict(
        {test.split("/")[1]: test.rpartition("/")[0] for test in glob(["tests/*/test_*.py"])},
        docs = "tests/test_docs.py",
        layout = "tests/test_layout.py",
        own_task = "tests/test_own_task.py",
        platforms = "tests/test_platforms.py",
        reference = "tests/test_reference.py",
    ).items()
]
