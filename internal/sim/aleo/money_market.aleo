program money_market.aleo;

struct Reserve:
    supplied as u128;
    borrowed as u128;

struct PositionKey:
    account as address;
    asset as field;

struct Position:
    supplied as u128;
    borrowed as u128;

mapping reserves:
    key as field.public;
    value as Reserve.public;

mapping positions:
    key as PositionKey.public;
    value as Position.public;

function deposit:
    input r0 as field.public;
    input r1 as u128.public;
    async deposit self.caller r0 r1 into r2;
    output r2 as money_market.aleo/deposit.future;

finalize deposit:
    input r0 as address.public;
    input r1 as field.public;
    input r2 as u128.public;
    cast 0u128 0u128 into r3 as Reserve;
    get.or_use reserves[r1] r3 into r4;
    add r4.supplied r2 into r5;
    cast r5 r4.borrowed into r6 as Reserve;
    set r6 into reserves[r1];
    cast r0 r1 into r7 as PositionKey;
    cast 0u128 0u128 into r8 as Position;
    get.or_use positions[r7] r8 into r9;
    add r9.supplied r2 into r10;
    cast r10 r9.borrowed into r11 as Position;
    set r11 into positions[r7];

function borrow:
    input r0 as field.public;
    input r1 as u128.public;
    async borrow self.caller r0 r1 into r2;
    output r2 as money_market.aleo/borrow.future;

finalize borrow:
    input r0 as address.public;
    input r1 as field.public;
    input r2 as u128.public;
    cast r0 r1 into r3 as PositionKey;
    get positions[r3] into r4;
    add r4.borrowed r2 into r5;
    lte r5 r4.supplied into r6;
    assert.eq r6 true;
    cast r4.supplied r5 into r7 as Position;
    set r7 into positions[r3];
    get reserves[r1] into r8;
    add r8.borrowed r2 into r9;
    cast r8.supplied r9 into r10 as Reserve;
    set r10 into reserves[r1];

function close:
    input r0 as field.public;
    async close self.caller r0 into r1;
    output r1 as money_market.aleo/close.future;

finalize close:
    input r0 as address.public;
    input r1 as field.public;
    cast r0 r1 into r2 as PositionKey;
    get positions[r2] into r3;
    get reserves[r1] into r4;
    sub r4.supplied r3.supplied into r5;
    sub r4.borrowed r3.borrowed into r6;
    cast r5 r6 into r7 as Reserve;
    set r7 into reserves[r1];
    remove positions[r2];

constructor:
    assert.eq edition 0u16;
