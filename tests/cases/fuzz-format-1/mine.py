from irlink.transforms import Pass


class Mine(Pass):
    name = "mine"

    def apply(self, module):
        for function in module.definitions:
            for instruction in function.instructions("xor"):
                instruction.text = instruction.text.replace("xor", "or", 1)
