"""Creates the viewer's state and controllers, and connects them."""

from collections.abc import Callable
from pathlib import Path

from EviGroundLib.language import load_report
from EviGroundLib.viewer.autosave import AutosaveService
from EviGroundLib.viewer.controllers.analysis import AnalysisController
from EviGroundLib.viewer.controllers.clicks import ClickController
from EviGroundLib.viewer.controllers.drawing import DrawingController
from EviGroundLib.viewer.controllers.inputs import InputController
from EviGroundLib.viewer.controllers.jobs import InterpreterProvider, JobController
from EviGroundLib.viewer.controllers.model_comparison import ModelComparisonController
from EviGroundLib.viewer.controllers.navigation import NavigationController
from EviGroundLib.viewer.controllers.prior import PriorController
from EviGroundLib.viewer.controllers.review import ReviewController
from EviGroundLib.viewer.controllers.study import StudyController
from EviGroundLib.viewer.controllers.uptake import UptakeController
from EviGroundLib.viewer.controllers.worklist import WorklistController
from EviGroundLib.viewer.mrml.scene import StudyScene
from EviGroundLib.viewer.state import ViewerState
from EviGroundLib.worker.client import Interpreter


class ViewerSession:
    """Everything that a panel or a script needs to drive the viewer.

    Args:
        scene: Displays the open study.
        get_interpreter: Returns the Python for a worker task, and may first install what that task needs.
        load_report_file: Returns the text of a report file, and may first install a reader for its format.
    """

    def __init__(
        self,
        scene: StudyScene,
        get_interpreter: InterpreterProvider = lambda task: Interpreter(),
        load_report_file: Callable[[Path], str] = load_report,
    ) -> None:
        state = ViewerState()
        self.state = state
        self.scene = scene
        self.autosave = AutosaveService()
        self.jobs = JobController(state, self.autosave, get_interpreter)
        self.navigation = NavigationController(state, scene)
        self.studies = StudyController(state, scene, self.autosave, self.jobs, self.navigation)
        self.inputs = InputController(state, self.autosave, self.jobs, self.studies, load_report_file)
        self.analysis = AnalysisController(state, self.jobs, self.studies, self.navigation)
        self.review = ReviewController(state, self.studies)
        self.drawing = DrawingController(state, scene, self.studies)
        self.uptake = UptakeController(state, scene, self.jobs, self.studies, self.navigation)
        self.clicks = ClickController(state, scene, self.jobs, self.studies, self.navigation, self.drawing, self.uptake)
        self.prior = PriorController(state, scene, self.jobs, self.studies, self.navigation, self.analysis)
        self.model_comparison = ModelComparisonController(state, scene, self.jobs, self.navigation, self.analysis)
        self.worklist = WorklistController(state, self.autosave, self.jobs, self.studies, self.analysis)

    def with_error_handling(self, action: Callable[..., object], *arguments: object) -> Callable[[], None]:
        """Return a slot that calls `action(*arguments)`, and shows its failure in the panel."""
        return lambda: self.jobs.run_with_error_handling(lambda: action(*arguments))

    def commit_stroke(self) -> None:
        """Store an editor's stroke. A failure is shown in the panel."""
        self.jobs.run_with_error_handling(self.drawing.commit_stroke)

    def close(self) -> None:
        """Save what is pending, end the jobs and the workers, and stop observing the scene."""
        self.state.commit_pending_input()
        self.state.listeners.clear()
        self.state.input_committers.clear()
        self.jobs.close()
        self.scene.close()
