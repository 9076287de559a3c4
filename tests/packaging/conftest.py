import pytest

from tests.staging import stage_library

from .tools import run


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository with the library as it is now, outside the checkout."""
    folder = stage_library(tmp_path_factory.mktemp("charm-resource-patch"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-nm", "Copy"]):
        run(*git, *arguments, cwd=folder)
    return folder
