import pathlib
import runpy

from setuptools import find_packages, setup

HERE = pathlib.Path(__file__).parent
# Mapped into the package, so that nothing named "hooks" or "models" is installed.
MAPPED = {"steptrace.hooks": "hooks", "steptrace.models": "models", "steptrace.configs": "gin"}
MAPPED_INSIDE = [f"steptrace.{name}" for name in find_packages(include=["hooks.*", "models.*"])]

setup(
    name="steptrace",
    version=runpy.run_path(str(HERE / "steptrace" / "version.py"))["__version__"],
    description="Traces chosen steps of graph-mode TensorFlow training, and says why they were slow.",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.7",
    packages=sorted({*find_packages(include=["steptrace", "steptrace.*"]), *MAPPED, *MAPPED_INSIDE}),
    package_dir=MAPPED,
    package_data={
        "steptrace": ["py.typed"],
        "steptrace.configs": ["*.gin"],
        "steptrace.planning": ["*.json", "*.txt"],
        "steptrace.views.web": ["*.html", "*.css", "*.js", "*.txt"],
    },
    install_requires=[
        "absl-py>=0.9",
        "cattrs>=23.1",
        "gin-config>=0.5",
        "google-crc32c>=1.5",
        "msgspec>=0.18; python_version>='3.9'",
        "numpy>=1.16",
        "pooch>=1.8",
        "prompt_toolkit>=3",
        "protobuf>=3.8",
        # TensorBoard releases old enough for Python 3.7 cannot be imported under protobuf 4.
        "protobuf<3.21; python_version<'3.8'",
        "rich>=12",
        "tensorboard>=1.15",
        "wrapt>=1.14",
    ],
    extras_require={
        "tf1": ["tensorflow-gpu==1.15", "protobuf<3.21", "numpy<1.19"],
        "tf2": ["tensorflow>=2.15"],
    },
    entry_points={"console_scripts": ["steptrace = steptrace.cli.main:main"]},
)
