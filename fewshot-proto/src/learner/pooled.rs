//! The blocks of features that have been computed for the searched images, so that none is computed twice.

use fewshot_core::ndarray::{Array2, Array3, ArrayView2, Axis, concatenate, stack};
use fewshot_core::{Image, Result};

use super::disturbance::Disturbances;
use super::embedder::{Block, Networks, distinct, pool};
use super::mixer::Mixer;
use super::recipe::{Kind, Recipe};

/// The images as they are, or a numbered copy of them under some disturbances.
pub(super) type Variant = Option<(Disturbances, u64)>;

#[derive(Default)]
pub(super) struct Pooled(Vec<(Block, Variant, Array2<f32>)>);

impl Pooled {
    fn position(&self, block: &Block, variant: &Variant) -> Option<usize> {
        self.0.iter().position(|known| known.0 == *block && known.1 == *variant)
    }

    pub(super) fn missing(&self, recipes: &[Recipe], variant: &Variant) -> Vec<Block> {
        let blocks = recipes.iter().flat_map(|recipe| &recipe.blocks).map(|(block, _)| block);
        distinct(blocks.filter(|block| self.position(block, variant).is_none()).cloned())
    }

    /// Adds the rows of the next images to these blocks.
    pub(super) fn append(
        &mut self,
        networks: &Networks,
        blocks: &[Block],
        variant: &Variant,
        images: &[Image],
    ) -> Result<()> {
        for (block, rows) in blocks.iter().zip(pool(networks, blocks, images)?) {
            match self.position(block, variant) {
                Some(earlier) => self.0[earlier].2.append(Axis(0), rows.view()).expect("a block has one width"),
                None => self.0.push((block.clone(), variant.clone(), rows)),
            }
        }
        Ok(())
    }

    fn rows(&self, block: &Block, variant: &Variant) -> ArrayView2<'_, f32> {
        self.0[self.position(block, variant).expect("pooled first")].2.view()
    }

    /// Fitted on all the variants. In a steady scene, the images alone would make any disturbance look enormous.
    pub(super) fn mixer(&self, recipe: &Recipe, variants: &[Variant]) -> Mixer {
        let joined = |(block, _): &(Block, f32)| {
            let rows = Vec::from_iter(variants.iter().map(|variant| self.rows(block, variant)));
            concatenate(Axis(0), &rows).expect("a block has one width")
        };
        let blocks = Vec::from_iter(recipe.blocks.iter().map(joined));
        let shares = recipe.blocks.iter().map(|&(_, share)| share);
        Mixer::fit(&Vec::from_iter(blocks.iter().map(Array2::view)), shares, recipe.kind == Kind::Texture)
    }

    /// Variants × images × dimensions.
    pub(super) fn features(&self, recipe: &Recipe, variants: &[Variant]) -> Result<Array3<f32>> {
        let mixer = self.mixer(recipe, variants);
        let mix =
            |variant| mixer.apply(&Vec::from_iter(recipe.blocks.iter().map(|(block, _)| self.rows(block, variant))));
        let mixed: Vec<_> = variants.iter().map(mix).collect::<Result<_>>()?;
        Ok(stack(Axis(0), &Vec::from_iter(mixed.iter().map(Array2::view))).expect("variants of one shape"))
    }
}
