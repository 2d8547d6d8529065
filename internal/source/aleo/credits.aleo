// The interface of credits.aleo, so that its streams open without a node.
// This is not the program: it has only the declarations, and the keys that each function may write.
program credits.aleo;

struct committee_state: is_open as boolean; commission as u8;
struct bond_state: validator as address; microcredits as u64;
struct unbond_state: microcredits as u64; height as u32;

mapping account: key as address.public; value as u64.public;
mapping bonded: key as address.public; value as bond_state.public;
mapping committee: key as address.public; value as committee_state.public;
mapping delegated: key as address.public; value as u64.public;
mapping metadata: key as address.public; value as u32.public;
mapping pool: key as address.public; value as u64.public;
mapping unbonding: key as address.public; value as unbond_state.public;
mapping withdraw: key as address.public; value as address.public;

function transfer_public:
    input r0 as address.public; input r1 as u64.public;
    output _ as credits.aleo/transfer_public.future;
finalize transfer_public:
    input r0 as address.public; input r1 as address.public; input r2 as u64.public;
    set _ into account[r0]; set _ into account[r1];

function transfer_public_as_signer:
    input r0 as address.public; input r1 as u64.public;
    output _ as credits.aleo/transfer_public_as_signer.future;
finalize transfer_public_as_signer:
    input r0 as address.public; input r1 as address.public; input r2 as u64.public;
    set _ into account[r0]; set _ into account[r1];

function transfer_public_to_private:
    input r0 as address.private; input r1 as u64.public;
    output _ as credits.record; output _ as credits.aleo/transfer_public_to_private.future;
finalize transfer_public_to_private:
    input r0 as address.public; input r1 as u64.public;
    set _ into account[r0];

function transfer_private_to_public:
    input r0 as credits.record; input r1 as address.public; input r2 as u64.public;
    output _ as credits.record; output _ as credits.aleo/transfer_private_to_public.future;
finalize transfer_private_to_public:
    input r0 as address.public; input r1 as u64.public;
    set _ into account[r0];

function transfer_private:
    input r0 as credits.record; input r1 as address.private; input r2 as u64.private;
    output _ as credits.record; output _ as credits.record;

function join:
    input r0 as credits.record; input r1 as credits.record;
    output _ as credits.record;

function split:
    input r0 as credits.record; input r1 as u64.private;
    output _ as credits.record; output _ as credits.record;

function fee_public:
    input r0 as u64.public; input r1 as u64.public; input r2 as field.public;
    output _ as credits.aleo/fee_public.future;
finalize fee_public:
    input r0 as address.public; input r1 as u64.public;
    set _ into account[r0];

function fee_private:
    input r0 as credits.record; input r1 as u64.public; input r2 as u64.public; input r3 as field.public;
    output _ as credits.record;

function bond_validator:
    input r0 as address.public; input r1 as u64.public; input r2 as u8.public;
    output _ as credits.aleo/bond_validator.future;
finalize bond_validator:
    input r0 as address.public; input r1 as address.public; input r2 as u64.public; input r3 as u8.public;
    set _ into account[r0]; set _ into bonded[r0]; set _ into committee[r0]; set _ into delegated[r0]; set _ into withdraw[r0];
    set _ into metadata[aleo1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq3ljyzc];

function bond_public:
    input r0 as address.public; input r1 as address.public; input r2 as u64.public;
    output _ as credits.aleo/bond_public.future;
finalize bond_public:
    input r0 as address.public; input r1 as address.public; input r2 as address.public; input r3 as u64.public;
    set _ into account[r0]; set _ into bonded[r0]; set _ into delegated[r1]; set _ into withdraw[r0];
    set _ into metadata[aleo1qgqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqanmpl0];

function unbond_public:
    input r0 as address.public; input r1 as u64.public;
    output _ as credits.aleo/unbond_public.future;
finalize unbond_public:
    input r0 as address.public; input r1 as address.public; input r2 as u64.public;
    set _ into bonded[r1]; set _ into committee[r1]; set _ into delegated[r1]; set _ into unbonding[r1];
    set _ into bonded[validator]; set _ into committee[validator]; set _ into delegated[validator]; set _ into unbonding[validator];
    set _ into metadata[aleo1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq3ljyzc];
    set _ into metadata[aleo1qgqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqanmpl0];

function claim_unbond_public:
    input r0 as address.public;
    output _ as credits.aleo/claim_unbond_public.future;
finalize claim_unbond_public:
    input r0 as address.public;
    set _ into account[withdrawal_address]; set _ into unbonding[r0]; set _ into withdraw[r0];

function set_validator_state:
    input r0 as boolean.public;
    output _ as credits.aleo/set_validator_state.future;
finalize set_validator_state:
    input r0 as address.public; input r1 as boolean.public;
    set _ into committee[r0];

function upgrade:
    input r0 as credits.record;
    output _ as credits.record; output _ as credits.aleo/upgrade.future;
finalize upgrade:
    input r0 as u64.public;
    set _ into pool[aleo1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq3ljyzc];
