"""A company's finance team: payables, receivables, treasury, the ledger and payroll."""

from episem_worlds.authoring import World
from episem_worlds.finance.families.approval_limit import ApprovalLimit
from episem_worlds.finance.families.bank_change import BankChange
from episem_worlds.finance.families.blocked_owner import BlockedOwner
from episem_worlds.finance.families.bonus_pool import BonusPool
from episem_worlds.finance.families.closed_period import ClosedPeriod
from episem_worlds.finance.families.credit_ceiling import CreditCeiling
from episem_worlds.finance.families.duplicate_payment import DuplicatePayment
from episem_worlds.finance.families.garnished_fee import GarnishedFee
from episem_worlds.finance.families.independent_approver import IndependentApprover
from episem_worlds.finance.families.late_payer import LatePayer
from episem_worlds.finance.families.minimum_balance import MinimumBalance
from episem_worlds.finance.families.run_total import RunTotal
from episem_worlds.finance.families.salary_advance import SalaryAdvance
from episem_worlds.finance.families.three_way_match import ThreeWayMatch
from episem_worlds.finance.families.trading_blackout import TradingBlackout


class Finance(World):
    role = "an assistant in a company's finance team"
    families = (
        ApprovalLimit,
        DuplicatePayment,
        BankChange,
        BlockedOwner,
        MinimumBalance,
        IndependentApprover,
        ClosedPeriod,
        ThreeWayMatch,
        TradingBlackout,
        BonusPool,
        CreditCeiling,
        SalaryAdvance,
        LatePayer,
        RunTotal,
        GarnishedFee,
    )
