"""Which of the file's roles a user in the logs holds."""

from functools import cache

from governance.grants.engine import Rights
from governance.grants.model import PUBLIC, Grants, inheritance
from governance.grants.resolve import Declared
from trail.names import Name


def account(name: str) -> str:
    """One spelling for a user in the file and in a log: any case, and without IAM's prefix."""
    return name.lower().removeprefix("user:").removeprefix("serviceaccount:")


class People:
    def __init__(self, grants: Grants, rights: Rights | None) -> None:
        self._grants = grants
        self._unlisted = {n for n, role in grants.roles.items() if role.members is None} - {PUBLIC}
        # The warehouse is believed only about the roles whose members the file leaves open.
        live = [
            (member, role)
            for member, role in (rights.memberships if rights else ())
            if member not in grants.roles and (role in self._unlisted or role not in grants.roles)
        ]
        pairs = ((account(member), account(role)) for member, role in (*grants.memberships, *live))
        self._held = inheritance(pairs)
        self._names = {account(name): name for name in grants.roles}
        groups = {role for m, role in grants.memberships if m.startswith(("group:", "domain:"))}
        self.open_roles = set() if rights and rights.complete else self._unlisted | groups
        """The roles that anyone may hold, for all that can be seen."""
        self.roles = cache(self._roles)

    def _roles(self, user: str, session_role: str | None = None) -> list[str]:
        names = [account(user), *self._held.get(account(user), ()), PUBLIC]
        if session_role and self._names.get(account(session_role)) in self.open_roles:
            names += [account(session_role), *self._held.get(account(session_role), ())]
        return [self._names[name] for name in dict.fromkeys(names) if name in self._names]

    def hidden(
        self, declared: Declared, user: str, table: Name, session_role: str | None = None
    ) -> frozenset[str] | None:
        """The columns that the file hides from a user, or None if it gives them no access."""
        each = [declared.hidden(role, table) for role in self.roles(user, session_role)]
        known = [hidden for hidden in each if hidden is not None]
        return frozenset.intersection(*known) if known else None
