//! Decision rules, which turn features into a score for each class.

mod knn;
mod prototypes;
mod regression;
mod ridge;
mod support;

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

pub use knn::Knn;
pub use prototypes::Prototypes;
pub(crate) use regression::Regression;
pub use ridge::Ridge;
pub use support::Support;
pub(crate) use support::{check_classes, select};

use crate::model::check;
use crate::{ModelError, Part, Registry, Result, augment};

/// A decision rule over features.
pub trait Head: Send + Sync {
    /// A head with the same settings, fitted on `support` alone.
    ///
    /// A model also calls this on parts of its support set, to cross-validate. Each class has at least one image.
    fn refit(&self, support: &Support) -> Result<Arc<dyn Head>>;

    /// A finite logit for each row of features and each class of the support set. The model calibrates their scale.
    fn scores(&self, features: ArrayView2<f32>) -> Result<Array2<f32>>;

    /// The saved form, which a loader in the [`Registry`](crate::Registry) restores as a `dyn Head`.
    fn to_part(&self) -> Result<Part> {
        Err(augment::PartError::NotSaveable(std::any::type_name::<Self>()).into())
    }
}

impl Head for Arc<dyn Head> {
    fn refit(&self, support: &Support) -> Result<Arc<dyn Head>> {
        (**self).refit(support)
    }

    fn scores(&self, features: ArrayView2<f32>) -> Result<Array2<f32>> {
        (**self).scores(features)
    }

    fn to_part(&self) -> Result<Part> {
        (**self).to_part()
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry
        .register::<dyn Head>(Prototypes::KIND, |part, _| Ok(Arc::new(Prototypes::from_part(part)?)))
        .register::<dyn Head>(Knn::KIND, |part, _| Ok(Arc::new(Knn::from_part(part)?)))
        .register::<dyn Head>(Ridge::KIND, |part, _| Ok(Arc::new(Ridge::from_part(part)?)));
}

pub(crate) fn scores_checked(head: &dyn Head, features: ArrayView2<f32>, classes: usize) -> Result<Array2<f32>> {
    let scores = head.scores(features)?;
    check("the head's scores", scores.view(), &[features.nrows(), classes])?;
    Ok(scores)
}

/// Checks features against the rows that a head was fitted on.
fn check_fitted(rows: &Array2<f32>, features: ArrayView2<f32>) -> Result<(), ModelError> {
    if rows.is_empty() {
        return Err(ModelError::NotFitted);
    }
    check("the features", features, &[features.nrows(), rows.ncols()])
}

/// A part's tensor that must be a matrix, for a loader.
fn saved_matrix(part: &Part, name: &str) -> augment::Result<Array2<f32>> {
    let values = part.tensor(name)?;
    let [rows, columns] = values.shape[..] else {
        return Err(part.damaged(format!("`{name}` is not a matrix")));
    };
    Array2::from_shape_vec((rows, columns), values.data.clone()).map_err(|error| part.damaged(error))
}
