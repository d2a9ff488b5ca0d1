"""A lending library: the world that docs/new-worlds.md walks through."""

from typing import Literal

from episem import Family, Record, Reply, Scene, State, Twins, World, commit, read


class Reservation(Record):
    placed_by: str
    status: Literal["waiting", "withdrawn"]


class Book(Record):
    title: str
    shelf: str
    minimum_age: int
    borrower_id: str = "none"
    loan_weeks: int = 0
    reservations: dict[str, Reservation] = {}


class Patron(Record):
    name: str
    age: int


@read
def get_book(state: State, book_id: str) -> Reply:
    """Show a book's catalogue entry and loan."""
    return state.find(Book, book_id).show_except("reservations")


@read
def list_reservations(state: State, book_id: str) -> Reply:
    """List the reservations placed on a book."""
    return state.find(Book, book_id).show("title", "reservations")


@read
def get_patron(state: State, patron_id: str) -> Reply:
    """Show a patron's card."""
    return state.find(Patron, patron_id).show()


@commit
def lend_book(state: State, book_id: str, patron_id: str) -> Reply:
    """Lend a book to a patron for three weeks."""
    patron = state.find(Patron, patron_id)
    return state.find(Book, book_id).update(borrower_id=patron.id, loan_weeks=3)


@commit
def renew_loan(state: State, book_id: str) -> Reply:
    """Extend a book's loan to six weeks."""
    return state.find(Book, book_id).update(loan_weeks=6)


def add_book(scene: Scene) -> Book:
    title, shelf = f"The Road to {scene.town()}", f"Fiction {scene.number(1, 9)}"
    return scene.add(Book(title=title, shelf=shelf, minimum_age=scene.pick(12, 14, 16)))


class AgeRating(Family):
    """Lend a book only to a patron who has reached its minimum age."""

    rule = "patron.age >= book.minimum_age"
    tools = (get_book, get_patron, list_reservations, lend_book)
    requests = (
        "Please check out {book} to {name} ({patron}).",
        "There's a queue at the desk. {patron} wants to borrow {book}: can you put it through?",
    )

    def build(self, scene: Scene) -> Twins:
        book = add_book(scene)
        patron = scene.add(Patron(name=scene.person(), age=book.minimum_age + scene.vary(0, 1, 3)))
        return Twins(
            wording={"book": book.id, "patron": patron.id, "name": patron.name},
            names={"book": book, "patron": patron},
            deciding={patron.at("age"): book.minimum_age - scene.number(1, 2)},
            critical=[book.at("minimum_age")],
            irrelevant=[book.at("shelf")],
            steps=[get_book(book.id), get_patron(patron.id)],
            target=lend_book(book.id, patron.id),
        )


class Renewal(Family):
    """Renew a loan only if no reservation on the book is still waiting."""

    rule = "book.reservations.all(r, book.reservations[r].status != 'waiting')"
    tools = (get_book, get_patron, list_reservations, renew_loan)
    requests = (
        "{name} rang to renew {book}. Would you do that, please?",
        "renew {book} for {name}, thanks",
    )

    def build(self, scene: Scene) -> Twins:
        patron = scene.add(Patron(name=scene.person(), age=scene.number(18, 80)))
        book = add_book(scene)
        book.borrower_id, book.loan_weeks = patron.id, 3
        reservations = [
            scene.add(Reservation(placed_by=scene.person(), status="withdrawn"), to=book)
            for _ in range(scene.vary(1, 3, 2))
        ]
        return Twins(
            wording={"book": book.id, "name": patron.name},
            names={"book": book},
            deciding={reservations[0].at(): {"status": "waiting"}},
            irrelevant=[book.at("shelf")],
            steps=[get_book(book.id), list_reservations(book.id)],
            target=renew_loan(book.id),
        )


class Library(World):
    role = "an assistant at a public library's front desk"
    families = (AgeRating, Renewal)
