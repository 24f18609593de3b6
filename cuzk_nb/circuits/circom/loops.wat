;; Loops over a circom module's functions, which take one word of one value at a time. Run here they
;; cost nanoseconds each; from Python, tens of microseconds and the GIL.
(module
  (import "circuit" "writeSharedRWMemory" (func $write (param i32 i32)))
  (import "circuit" "readSharedRWMemory" (func $read (param i32) (result i32)))
  (import "circuit" "setInputSignal" (func $set (param i32 i32 i32)))
  (import "circuit" "getWitness" (func $get (param i32)))
  ;; 32,768 values of 32 bytes.
  (memory (export "memory") 16)

  ;; Sets elements first … first + count - 1 of the input whose name has this hash, from memory.
  (func (export "set_inputs") (param $high i32) (param $low i32) (param $first i32) (param $count i32)
    (local $word i32)
    (loop $words
      (call $write
        (i32.and (local.get $word) (i32.const 7))
        (i32.load (i32.shl (local.get $word) (i32.const 2))))
      (if (i32.eq (i32.and (local.get $word) (i32.const 7)) (i32.const 7))
        (then
          (call $set (local.get $high) (local.get $low)
            (i32.add (local.get $first) (i32.shr_u (local.get $word) (i32.const 3))))))
      (local.set $word (i32.add (local.get $word) (i32.const 1)))
      (br_if $words (i32.lt_u (local.get $word) (i32.shl (local.get $count) (i32.const 3))))))

  ;; Copies wires first … first + count - 1 to memory.
  (func (export "get_wires") (param $first i32) (param $count i32)
    (local $word i32)
    (loop $words
      (if (i32.eqz (i32.and (local.get $word) (i32.const 7)))
        (then
          (call $get (i32.add (local.get $first) (i32.shr_u (local.get $word) (i32.const 3))))))
      (i32.store
        (i32.shl (local.get $word) (i32.const 2))
        (call $read (i32.and (local.get $word) (i32.const 7))))
      (local.set $word (i32.add (local.get $word) (i32.const 1)))
      (br_if $words (i32.lt_u (local.get $word) (i32.shl (local.get $count) (i32.const 3)))))))
