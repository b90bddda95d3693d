import pytest

from tests.acceptance.guides.student import Student


@pytest.fixture
def student(monitored, gpus):
    student = Student(monitored)
    yield student
    assert student.commands <= 3
