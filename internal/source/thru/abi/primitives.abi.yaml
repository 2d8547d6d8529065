# The layouts of Thru's standard types, so that no ABI needs them on disk.
abi: {package: thru.common.primitives}
types:
  - {name: Pubkey, kind: &bytes32 {struct: {packed: true, fields: [{name: bytes, field-type: {array: {size: {literal: {u64: 32}}, element-type: &u8 {primitive: u8}}}}]}}}
  - {name: Hash, kind: *bytes32}
  - {name: Signature, kind: {struct: {packed: true, fields: [{name: bytes, field-type: {array: {size: {literal: {u64: 64}}, element-type: *u8}}}]}}}
  - {name: Bool, kind: {struct: {packed: true, fields: [{name: value, field-type: *u8}]}}}
  - {name: Timestamp, kind: {struct: {packed: true, fields: [&seconds {name: seconds, field-type: {primitive: i64}}]}}}
  - {name: Duration, kind: {struct: {packed: true, fields: [*seconds, {name: nanos, field-type: {primitive: i32}}]}}}
  - {name: Date, kind: {struct: {packed: true, fields: [{name: year, field-type: {primitive: i32}}, {name: month, field-type: *u8}, {name: day, field-type: *u8}]}}}
  - {name: FixedPoint, kind: {struct: {packed: true, fields: [{name: mantissa, field-type: {primitive: i64}}, {name: scale, field-type: *u8}]}}}
  - name: Text
    kind:
      struct:
        packed: true
        fields:
          - {name: len, field-type: {primitive: u16}}
          - {name: bytes, field-type: {array: {size: {field-ref: {path: [len]}}, element-type: *u8}}}
  - name: InstructionData
    kind:
      struct:
        packed: true
        fields:
          - {name: program_idx, field-type: {primitive: u16}}
          - {name: data_size, field-type: {primitive: u64}}
          - {name: data, field-type: {array: {size: {field-ref: {path: [data_size]}}, element-type: *u8}}}
