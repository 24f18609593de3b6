// Compiles verifiers with solc, deploys them on an EVM, and calls their verifyProof.
//
// Each line of standard input is a JSON request: { source, settings, calls }. The settings are
// solc's, and a call is the hexadecimal ABI encoding of the arguments. Each request gets one line of
// JSON in reply: { errors } if it does not compile, or else { warnings, abi, bytes, deployed, calls }.

import { createInterface } from "node:readline";
import { createEVM } from "@ethereumjs/evm";
import solc from "solc";

const GAS_LIMIT = 16_000_000n;

function compile(source, settings) {
  const outputs = ["abi", "evm.bytecode.object", "evm.deployedBytecode.object"];
  const input = {
    language: "Solidity",
    sources: { "verifier.sol": { content: source } },
    settings: {
      ...settings,
      evmVersion: "prague",
      outputSelection: { "*": { "*": [...outputs, "evm.methodIdentifiers"] } },
    },
  };
  const { contracts, errors = [] } = JSON.parse(solc.compile(JSON.stringify(input)));
  return {
    contract: contracts?.["verifier.sol"]?.Groth16Verifier,
    messages: errors.map((error) => error.message),
  };
}

async function call(evm, to, data) {
  // In a real transaction, the precompiled contracts are warm from the start (EIP-2929).
  for (const address of evm.precompiles.keys()) {
    evm.journal.addAlwaysWarmAddress(address);
  }
  const { execResult } = await evm.runCall({ to, data, gasLimit: GAS_LIMIT, isStatic: true });
  return {
    error: execResult.exceptionError?.error ?? null,
    returned: Buffer.from(execResult.returnValue).toString("hex"),
    gas: Number(execResult.executionGasUsed),
  };
}

async function answer({ source, settings, calls }) {
  const { contract, messages } = compile(source, settings);
  if (!contract) {
    return { errors: messages };
  }
  const { bytecode, deployedBytecode, methodIdentifiers } = contract.evm;
  const [selector] = Object.values(methodIdentifiers);
  const evm = await createEVM();
  const data = Buffer.from(bytecode.object, "hex");
  const { createdAddress, execResult } = await evm.runCall({ data, gasLimit: GAS_LIMIT });
  const deployed = !execResult.exceptionError;
  const results = [];
  for (const encoded of deployed ? calls : []) {
    results.push(await call(evm, createdAddress, Buffer.from(selector + encoded, "hex")));
  }
  const bytes = deployedBytecode.object.length / 2;
  return { warnings: messages, abi: contract.abi, bytes, deployed, calls: results };
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await answer(JSON.parse(line))));
}
