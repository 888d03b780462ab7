// Passes over loops.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/target.h"

namespace rlx::compiler {

/// Removes the carries, scanned inputs and stacks that a loop has no use for, and stacks rows
/// before they are reshaped, so that a carry that is also stacked is stored once. So are equal
/// stacks.
Graph pruneLoops(Graph graph);

/// Writes each counter as a function of the trip, and takes a comparison of one with a bound out of
/// the loop's condition and into its most trips. A loop with no other condition becomes counted.
/// Invariant carries must have been pruned.
Graph countLoops(Graph graph);

/// Turns the blocks that a counted loop reads at starts that follow the trip into scanned inputs,
/// and a carry that it fills so into a stack. A row that a later trip reads back becomes a small
/// carry. It comes after `countLoops`, `simplifyIndices` and `hoistInvariants`.
Graph recoverScans(Graph graph);

/// Moves the work that is the same on every trip out of loops.
Graph hoistInvariants(Graph graph);

/// Unrolls short counted loops where that lets something be folded, packed or fused. A trip costs
/// only nanoseconds, so nothing else is gained by it.
Graph unrollLoops(Graph graph, int maxTrips);

/// Where a counted loop only adds a product to a carry, as the gradient of a weight does, stacks
/// the factors instead, and multiplies the stacks once after the loop.
Graph deferProducts(Graph graph);

/// Where a counted loop applies a costly function to a few numbers only to stack the result, as a
/// likelihood does, stacks what that needs instead, and applies it to whole vectors afterwards.
Graph deferFunctions(Graph graph);

/// Does the work of a counted loop that depends on no carry for many trips at once: x[t] W becomes
/// one GEMM. A long loop is cut into chunks, so that what is
/// computed ahead stays in cache and the arena does not grow with the trips. Invariants must have
/// been hoisted.
Graph batchLoopSteps(Graph graph);

/// Splits a loop whose carries `appendInPlace` could append to, if only it had a modest bound, into
/// rounds that have one. Each round may make twice the trips of the last, and a carry is copied
/// only between rounds.
Graph doubleCapacity(Graph graph);

/// Gives a carry that only grows by Concat its final capacity before the loop. Each trip then
/// writes just the new part, and the carry's users read a view of what has been filled. The growth
/// must be the same on every trip, and a loop that may end early must have a modest bound. It comes
/// after `pruneLoops`, which would remove the empty carries that keep count of the lengths.
Graph appendInPlace(Graph graph, const Target& target);

}  // namespace rlx::compiler
