"""Chooses other models in place of the bundled ones, and offers alternatives when a model fails."""

from collections.abc import Callable, Sequence

from EviGroundLib.errors import InstallError, ModelError
from EviGroundLib.evidence.outside import Role
from EviGroundLib.models.external.installation import is_ready
from EviGroundLib.models.external.registry import list_cards
from EviGroundLib.models.selection import format_model_names, get_source_model_keys, resolve_model_ids, select_model
from EviGroundLib.viewer.job import Job
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import choose_directory
from EviGroundLib.viewer.widgets.factory import MenuActions, create_button, create_label, create_menu_button, create_row
from EviGroundLib.viewer.widgets.model_dialog import ModelDialog
from EviGroundLib.viewer.widgets.toolkit import _


class ModelBox:
    def __init__(self, session: ViewerSession, retry_run: Callable[[], None]) -> None:
        self._session = session
        self._state = session.state
        self._retry_run = retry_run
        self._compared_model_ids: Sequence[str] | None = None  # set while the last job is a comparison
        self._comparison_job: Job | None = None
        self._named_selection: object = None
        self.names = create_label()
        self.change_menu = create_menu_button(_("Change"), self._list_change_actions)
        self.compare_menu = create_menu_button(_("Compare"), self._list_compare_actions)
        self.compare_menu.setToolTip(_("Check the same report with a second model"))
        self.widget = create_row(self.names, self.change_menu, self.compare_menu, stretch_index=0)
        self.cpu_button = create_button(_("Use the CPU"), session.with_error_handling(self._retry_on_cpu))
        self.bundled_button = create_button(_("Use the bundled models"), self._retry_with_bundled)
        self.alternatives = create_row(self.cpu_button, self.bundled_button)

    def refresh(self) -> None:
        state = self._state
        if state.job not in (None, self._comparison_job):
            self._compared_model_ids = None
        selection = (state.model_ids, state.uses_cpu_only, state.study and state.study.analysis.run_id)
        if selection != self._named_selection:  # naming a study's models reads the installed packages
            self._named_selection = selection
            self._show_names()
        self.compare_menu.setVisible(state.study is not None)
        self.alternatives.setVisible(isinstance(state.error, ModelError | InstallError))
        self.cpu_button.setVisible(isinstance(state.error, ModelError) and not state.uses_cpu_only)
        self.bundled_button.setVisible(isinstance(state.error, InstallError) or bool(self._get_failed_model_ids()))

    def _show_names(self) -> None:
        state = self._state
        template = _("Models: {}, on the CPU") if state.uses_cpu_only else _("Models: {}")
        lines = [template.format(format_model_names(state.model_ids))]
        if state.study and not self._session.analysis.is_by_selected_models(state.study):
            lines.append(
                _("This study: {}").format(format_model_names(sorted(get_source_model_keys(state.study.analysis))))
            )
        self.names.setText("\n".join(lines))

    def _get_failed_model_ids(self) -> Sequence[str]:
        return self._state.model_ids if self._compared_model_ids is None else self._compared_model_ids

    def _list_change_actions(self) -> MenuActions:
        device_title = _("Use a GPU if there is one") if self._state.uses_cpu_only else _("Use the CPU")
        return {
            **self._list_model_actions(self._select, set(Role)),
            device_title: self._session.with_error_handling(self._toggle_device),
            _("Install or remove…"): lambda: ModelDialog(self.widget, self._session).run(),
        }

    def _list_compare_actions(self) -> MenuActions:
        return self._list_model_actions(self._compare, set(Role) - {Role.REPORT})

    def _list_model_actions(self, on_chosen: Callable[[Sequence[str]], None], roles: set[Role]) -> MenuActions:
        guard = self._session.with_error_handling

        def choose(*names: str) -> None:
            on_chosen(resolve_model_ids(names))

        def browse() -> None:
            directory = choose_directory(self.widget, _("A folder from 'eviground train'"))
            if directory:
                choose(str(directory))

        cards = [card for card in list_cards() if is_ready(card) and roles & set(card.roles)]
        return {
            _("Bundled"): guard(choose),
            **{card.name: guard(choose, card.name) for card in cards},
            _("A trained folder…"): guard(browse),
        }

    def _select(self, model_ids: Sequence[str]) -> None:
        self._session.analysis.select_models(select_model(self._state.model_ids, model_ids[0]) if model_ids else ())

    def _toggle_device(self) -> None:
        self._state.uses_cpu_only = not self._state.uses_cpu_only

    def _compare(self, model_ids: Sequence[str]) -> None:
        self._session.model_comparison.start(model_ids)
        self._compared_model_ids = model_ids
        self._comparison_job = self._state.job

    def _retry_on_cpu(self) -> None:
        self._state.uses_cpu_only = True
        self._retry(self._get_failed_model_ids(), was_running=True)

    def _retry_with_bundled(self) -> None:
        self._session.with_error_handling(self._retry, (), isinstance(self._state.error, ModelError))()

    def _retry(self, model_ids: Sequence[str], was_running: bool) -> None:
        """Repeat what failed and nothing else: a comparison must not turn into a run."""
        if self._compared_model_ids is not None:
            self._compare(model_ids)
            return
        self._session.analysis.select_models(model_ids)
        if was_running:
            self._retry_run()
